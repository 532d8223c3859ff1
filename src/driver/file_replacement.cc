#include "tulle/driver/file_replacement.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "runtime/module/file.h"

namespace tulle {
namespace {

namespace fs = std::filesystem;
using runtime::fail_to;

/// Unlike fs::canonical, it also follows a link to a file that has yet to be made.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;  // Where the system gives up too.
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

/// Also takes away the list that a new file inherits from its folder.
bool copy_access_list(const std::string& from, int to) {
  constexpr const char* kName = "system.posix_acl_access";
  const auto has_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kName, list.data(), list.size());
  if (size >= 0) return fsetxattr(to, kName, list.data(), size, 0) == 0;
  return has_none() && (fremovexattr(to, kName) == 0 || has_none());
}

/// `draft` is private so far, and stays so where a step is not allowed.
void copy_access(const std::string& old_path, const struct stat& old, int draft) {
  const bool keeps_group = fchown(draft, old.st_uid, old.st_gid) == 0 ||
                           fchown(draft, static_cast<uid_t>(-1), old.st_gid) == 0;
  // What was granted to one group must not pass to another.
  const bool keeps_grants = keeps_group && copy_access_list(old_path, draft);
  const mode_t for_all = old.st_mode & (old.st_mode >> 3) & S_IRWXO;
  fchmod(draft, keeps_grants ? old.st_mode & ACCESSPERMS
                             : (old.st_mode & S_IRWXU) | for_all << 3 | for_all);
}

}  // namespace

FileReplacement::FileReplacement(const std::string& path, mode_t mode)
    : action_(concat("write '", path, "'")) {
  runtime::check_no_nul(path, "the file name");
  if (path.empty()) throw ValueError("the file name is empty");
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) fail_to(action_);
  if (exists && !S_ISREG(old.st_mode)) {
    throw OSError("cannot ", action_, ": it is ",
                  S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
  }
  const fs::path destination = behind_links(path);
  destination_ = destination;
  std::random_device random;
  draft_ = destination.parent_path() / concat(".tulle-", random(), "-", random());
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     exists ? old.st_mode & S_IRWXU : mode);
  if (descriptor_ < 0) fail_to(action_);
  try {
    if (exists) copy_access(destination_, old, descriptor_);
  } catch (const std::exception&) {
    discard();
    throw;
  }
}

void FileReplacement::commit() {
  if (fsync(descriptor_) != 0 || std::rename(draft_.c_str(), destination_.c_str()) != 0) {
    fail_to(action_);
  }
  close(std::exchange(descriptor_, -1));
}

void FileReplacement::discard() noexcept {
  if (descriptor_ < 0) return;
  close(std::exchange(descriptor_, -1));
  unlink(draft_.c_str());
}

}  // namespace tulle
