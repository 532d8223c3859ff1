#include "driver/build_id.h"

#include <link.h>
#include <sys/stat.h>

#include <cstring>
#include <functional>
#include <string_view>

#include "runtime/module/byte_stream.h"
#include "tulle/base/process.h"

namespace tulle::driver {
namespace {

using Segment = ElfW(Phdr);

std::string_view contents(const dl_phdr_info& object, const Segment& segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  return {reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_memsz};
}

std::string_view find_build_id(std::string_view notes, size_t alignment) {
  constexpr std::string_view kOwner("GNU\0", 4);
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = runtime::round_up(sizeof note + note.n_namesz, alignment);
    const size_t end = runtime::round_up(start + note.n_descsz, alignment);
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == kOwner) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(end);
  }
  return {};
}

std::string identify(const dl_phdr_info& object) {
  for (int i = 0; i < object.dlpi_phnum; ++i) {
    const Segment& segment = object.dlpi_phdr[i];
    if (segment.p_type != PT_NOTE) continue;
    const auto id = find_build_id(contents(object, segment), segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return std::string(id);
  }
  const char* path = *object.dlpi_name != '\0' ? object.dlpi_name : "/proc/self/exe";
  struct stat file{};
  if (stat(path, &file) != 0) return "";
  return concat(path, " ", file.st_size, " ", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec);
}

std::string identify_all(const std::function<bool(const dl_phdr_info&)>& wanted) {
  struct Search {
    const std::function<bool(const dl_phdr_info&)>& wanted;
    std::string ids;
  } search{wanted, ""};
  const ProcessGuard guard;  // A child would inherit the loader's lock.
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        Search& state = *static_cast<Search*>(data);
        if (state.wanted(*object)) state.ids += identify(*object);
        return 0;
      },
      &search);
  return search.ids;
}

}  // namespace

std::string build_id_at(const void* address) {
  return identify_all([address](const dl_phdr_info& object) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - object.dlpi_addr;
    for (int i = 0; i < object.dlpi_phnum; ++i) {
      const Segment& segment = object.dlpi_phdr[i];
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return true;
    }
    return false;
  });
}

std::string build_ids_of(const std::string& prefix) {
  return identify_all([&prefix](const dl_phdr_info& object) {
    const std::string_view path = object.dlpi_name;
    return path.substr(path.rfind('/') + 1, prefix.size()) == prefix;
  });
}

}  // namespace tulle::driver
