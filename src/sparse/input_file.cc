#include "sparse/input_file.h"

#if TULLE_USE_ZLIB
#include <zlib.h>
#endif

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "tulle/base/error.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

void InputFile::fail_to(const char* action) const {
  const std::string reason = std::generic_category().message(errno);
  throw OSError(path_, ": cannot ", action, " it: ", reason);
}

InputFile::InputFile(std::string path, std::optional<int64_t> max_unpacked_bytes)
    : path_(std::move(path)) {
  if (path_.find('\0') != std::string::npos) throw ValueError("a path cannot hold a NUL byte");
  std::error_code no_size;
  const auto stored_bytes = static_cast<int64_t>(std::filesystem::file_size(path_, no_size));
  max_unpacked_bytes_ =
      max_unpacked_bytes.value_or(default_unpacked_limit(no_size ? 0 : stored_bytes));
#if TULLE_USE_ZLIB
  constexpr unsigned kCompressedChunkBytes = 1U << 17;
  // zlib passes a plain file through.
  gzFile file = gzopen(path_.c_str(), "rbe");
  if (file == nullptr) fail_to("open");
  handle_.reset(file, gzclose);
  gzbuffer(file, kCompressedChunkBytes);
#else
  constexpr int kFirstByteOfGzip = 0x1f;  // No text begins with it.
  std::FILE* file = std::fopen(path_.c_str(), "rbe");
  if (file == nullptr) fail_to("open");
  handle_.reset(file, [](std::FILE* opened) { std::fclose(opened); });
  if (std::ungetc(std::fgetc(file), file) == kFirstByteOfGzip) {
    throw OSError(path_, ": it is gzipped, but this build of Tulle has no zlib. Unpack it first");
  }
#endif
}

size_t InputFile::read(char* destination, size_t wanted) {
#if TULLE_USE_ZLIB
  auto* file = static_cast<gzFile>(handle_.get());
  const int count = gzread(file, destination, static_cast<unsigned>(wanted));
  int status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO) fail_to("read");
  if (status == Z_BUF_ERROR) throw OSError(path_, ": the gzip data is truncated");
  if (status != Z_OK || count < 0) throw OSError(path_, ": the gzip data is corrupt");
  bytes_read_ += count;
  if (bytes_read_ > max_unpacked_bytes_ && gzdirect(file) == 0) {
    throw MemoryError(path_, ": it unpacks to more than the limit of ", max_unpacked_bytes_,
                      " bytes. If you trust it, raise max_unpacked_bytes");
  }
#else
  auto* file = static_cast<std::FILE*>(handle_.get());
  const size_t count = std::fread(destination, 1, wanted, file);
  if (std::ferror(file) != 0) fail_to("read");
#endif
  return count;
}

}  // namespace tulle::sparse
