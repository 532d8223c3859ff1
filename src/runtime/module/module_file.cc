#include "runtime/module/module_file.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>

#include "runtime/arrays/host_memory.h"
#include "runtime/module/byte_stream.h"
#include "runtime/module/checksum.h"
#include "runtime/module/description.h"
#include "runtime/module/file.h"

namespace tulle::runtime {
namespace {

struct Header {
  uint32_t version;  ///< It stays first in every version.
  uint32_t reserved;
  uint64_t file_bytes;
  uint64_t library_bytes;
  uint64_t checksum;  ///< Of the whole file, with zero here.
};

/// How the note of kHeaderSource starts.
constexpr std::string_view kMagic("\6\0\0\0\40\0\0\0TULETulle\0\0\0", 20);
/// Linkers write a few dozen bytes of notes.
constexpr uint64_t kMaxNoteBytes = 4096;

/// Copies bytes at an offset, or returns false if they are not all there.
using Read = std::function<bool(uint64_t offset, void* buffer, size_t size)>;

[[noreturn]] void reject_truncated() { throw ValueError("the file is truncated or damaged"); }

/// The header's offset.
uint64_t find_header(const Read& read) {
  Elf64_Ehdr elf{};
  if (!read(0, &elf, SELFMAG) || std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) {
    throw ValueError("the file is not a Tulle module (it is not an ELF shared object)");
  }
  if (!read(0, &elf, sizeof elf)) reject_truncated();
  if (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_ident[EI_DATA] != ELFDATA2LSB ||
      elf.e_type != ET_DYN) {
    throw ValueError(
        "the file is not a Tulle module (it is no 64-bit little-endian shared object)");
  }
  for (uint64_t i = 0; i < elf.e_phnum; ++i) {
    Elf64_Phdr segment{};
    if (!read(elf.e_phoff + i * sizeof segment, &segment, sizeof segment)) reject_truncated();
    if (segment.p_type != PT_NOTE) continue;
    std::string notes(std::min(segment.p_filesz, kMaxNoteBytes), '\0');
    if (!read(segment.p_offset, notes.data(), notes.size())) reject_truncated();
    const size_t found = notes.find(kMagic);
    if (found != std::string::npos && found + kMagic.size() + sizeof(Header) <= notes.size()) {
      return segment.p_offset + found + kMagic.size();
    }
  }
  throw ValueError("the file is not a Tulle module (it is a shared object without Tulle's header)");
}

uint64_t size_of_regular(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail_to("read the file");
  if (!S_ISREG(status.st_mode)) {
    throw OSError("it is ", S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  }
  if (status.st_size == 0) throw ValueError("the file is empty");
  return status.st_size;
}

void check_header(const Header& header, uint64_t size) {
  if (header.version > kFormatVersion) {
    throw ValueError("the module has format version ", header.version,
                     ", but this runtime reads versions up to ", kFormatVersion,
                     ". Use a newer runtime, or export it with this version of Tulle");
  }
  if (header.file_bytes != size) {
    throw ValueError("the file is ", size < header.file_bytes ? "truncated, stripped" : "extended",
                     " or damaged: it has ", size, " bytes, but was written with ",
                     header.file_bytes);
  }
  if (header.version == 0 || header.library_bytes > size ||
      header.library_bytes % kConstantAlignment != 0) {
    throw ValueError("the file is damaged: its header is not valid");
  }
}

}  // namespace

std::string pack_module(std::string library, const Program& program) {
  std::string& bytes = library;
  uint64_t position = 0;
  try {
    position = find_header([&bytes](uint64_t offset, void* buffer, size_t size) {
      return offset <= bytes.size() && bytes.copy(static_cast<char*>(buffer), size, offset) == size;
    });
  } catch (const ValueError&) {
    throw OSError("the linker did not make a shared object of all the files that it was given");
  }
  Header header{kFormatVersion, 0, 0, round_up(bytes.size(), kConstantAlignment), 0};
  bytes.resize(header.library_bytes);
  write_description(program, bytes);
  header.file_bytes = bytes.size();
  std::memcpy(&bytes[position], &header, sizeof header);
  header.checksum = checksum(bytes);
  std::memcpy(&bytes[position], &header, sizeof header);
  return library;
}

ModuleFile read_module_file(const std::string& path) {
  const std::string action = "read the file";
  // Without O_NONBLOCK, opening a FIFO waits for a writer.
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), action);
  const uint64_t size = size_of_regular(file);
  const Read read = [&](uint64_t offset, void* buffer, size_t count) {
    return offset <= size && file.read(offset, buffer, count);
  };
  const uint64_t position = find_header(read);
  Header header{};
  if (position + sizeof header > size || !read(position, &header, sizeof header)) {
    reject_truncated();
  }
  check_header(header, size);

  // A copy, since a mapping would turn a later truncation into a bus error.
  static_assert(kHostAlignment % kConstantAlignment == 0);
  const std::shared_ptr<void> owner(allocate_host(static_cast<int64_t>(size)), free_host);
  char* const data = static_cast<char*>(owner.get());
  if (data == nullptr) throw MemoryError("cannot allocate ", size, " bytes for the module");
  if (!read(0, data, size)) reject_truncated();
  std::memset(data + position + offsetof(Header, checksum), 0, sizeof header.checksum);
  const std::string_view bytes(data, size);
  if (checksum(bytes) != header.checksum) {
    throw ValueError("the file is damaged: its checksum does not match");
  }
  return {bytes.substr(0, header.library_bytes), bytes.substr(header.library_bytes), owner};
}

}  // namespace tulle::runtime
