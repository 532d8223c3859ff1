#include "driver/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>

namespace tulle::driver {
namespace {

using runtime::File;

constexpr int64_t kDefaultLimit = 256'000'000;
constexpr int kOpenFolder = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

/// The bytes in "kB", "M", "GiB" and the like, or 0.
double bytes_in(std::string unit) {
  for (char& c : unit) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (unit.empty() || unit == "b") return 1;
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    decimal *= 1000;
    binary *= 1024;
    if (unit == prefix || unit == prefix + "b") return decimal;
    if (unit == prefix + "ib") return binary;
  }
  return 0;
}

void create_private(const std::filesystem::path& folder) {
  if (mkdir(folder.c_str(), 0700) == 0 || errno != ENOENT || !folder.has_parent_path()) return;
  if (folder.parent_path() == folder) return;
  create_private(folder.parent_path());
  mkdir(folder.c_str(), 0700);
}

/// Looks at the open folder, because its path could be pointed elsewhere after the check.
void check_private(int folder, const std::string& path) {
  struct stat status{};
  if (fstat(folder, &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw OSError("other users can write to '", path,
                  "'. Make it yours alone (chmod go-w), or name a folder in TULLE_CACHE_DIR");
  }
}

}  // namespace

int64_t cache_limit() {
  const std::string text = variable("TULLE_CACHE_SIZE");
  if (text.empty()) return kDefaultLimit;
  const char* const end = text.data() + text.size();
  double number = -1;
  const char* unit = std::from_chars(text.data(), end, number, std::chars_format::fixed).ptr;
  while (unit != end && *unit == ' ') ++unit;
  const double scale = bytes_in({unit, end});
  if (number >= 0 && scale > 0) return static_cast<int64_t>(std::min(number * scale, 1e18));
  throw ValueError("TULLE_CACHE_SIZE must be a size such as 500MB or 2GiB, or 0 to keep no ",
                   "kernels, but is '", text, "'");
}

std::string cache_folder() {
  if (std::string named = variable("TULLE_CACHE_DIR"); !named.empty()) return named;
  // A relative path would make the working folder a source of code.
  if (const std::string base = variable("XDG_CACHE_HOME"); base[0] == '/') return base + "/tulle";
  if (const std::string home = variable("HOME"); home[0] == '/') return home + "/.cache/tulle";
  return "";
}

File open_in_cache(const std::string& name, IfMissing if_missing) {
  const std::string path = cache_folder();
  if (path.empty()) throw OSError("there is no cache folder: set HOME or TULLE_CACHE_DIR");
  const bool is_default = variable("TULLE_CACHE_DIR").empty();
  const bool create = if_missing == IfMissing::kCreate;

  if (create) create_private(path);
  const File root(open(path.c_str(), kOpenFolder), concat("open '", path, "'"));
  if (is_default) check_private(root.descriptor(), path);

  const std::string inner = path + "/" + name;
  if (create && mkdirat(root.descriptor(), name.c_str(), is_default ? 0700 : 0777) != 0 &&
      errno != EEXIST) {
    runtime::fail_to(concat("create '", inner, "'"));
  }
  const std::string action = concat("use '", inner, "'");
  const File folder(openat(root.descriptor(), name.c_str(), kOpenFolder), action);
  if (is_default) check_private(folder.descriptor(), inner);
  return {fcntl(folder.descriptor(), F_DUPFD_CLOEXEC, 0), action};
}

}  // namespace tulle::driver
