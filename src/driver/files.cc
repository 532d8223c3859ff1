#include "driver/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "runtime/file.h"

namespace tulle::driver {
namespace {

namespace fs = std::filesystem;
using runtime::fail_to;
using runtime::File;

constexpr int kCreate = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

/// The file that writing to `path` replaces, or creates.
fs::path destination_of(const std::string& path, const std::string& action) {
  runtime::check_no_nul(path, "the file name");
  if (path.empty()) throw ValueError("the file name is empty");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::exists(status)) return path;
  if (!fs::is_regular_file(status)) {
    throw OSError("cannot ", action, ": it is ",
                  fs::is_directory(status) ? "a directory" : "not a regular file");
  }
  fs::path resolved = fs::canonical(path, error);
  if (error) throw OSError("cannot ", action, ": ", error.message());
  return resolved;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  fs::path parent = fs::temp_directory_path(error);
  if (!error) parent = fs::absolute(parent, error);
  if (error) throw OSError("cannot use the temporary folder (TMPDIR): ", error.message());
  const std::string action = concat("make a folder in '", parent.string(), "'");
  path_ = parent / "tulle-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) fail_to(action);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TemporaryFolder::add(const std::string& name, std::string_view bytes) const {
  std::string path = path_of(name);
  const std::string action = concat("write '", path, "'");
  File(open(path.c_str(), kCreate, 0600), action).write(bytes);
  return path;
}

std::string read_file(const std::string& path) {
  const std::string action = concat("read '", path, "'");
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC), action);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail_to(action);
  std::string bytes(status.st_size, '\0');
  if (!file.read(0, bytes.data(), bytes.size())) throw OSError("cannot ", action, ": it shrank");
  return bytes;
}

void replace_file(const std::string& path, std::string_view bytes, mode_t mode) {
  const std::string action = concat("write '", path, "'");
  const fs::path destination = destination_of(path, action);
  std::random_device random;
  const fs::path draft = destination.parent_path() / concat(".tulle-", random(), "-", random());
  const File file(open(draft.c_str(), kCreate, mode), action);
  try {
    file.write(bytes);
    if (fsync(file.descriptor()) != 0 || std::rename(draft.c_str(), destination.c_str()) != 0) {
      fail_to(action);
    }
  } catch (const std::exception&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace tulle::driver
