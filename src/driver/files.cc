#include "driver/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "runtime/module/file.h"
#include "tulle/driver/file_replacement.h"

namespace tulle::driver {
namespace {

namespace fs = std::filesystem;
using runtime::fail_to;
using runtime::File;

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
  File(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), action).write(bytes);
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
  FileReplacement draft(path, mode);
  File(fcntl(draft.descriptor(), F_DUPFD_CLOEXEC, 0), concat("write '", path, "'")).write(bytes);
  draft.commit();
}

}  // namespace tulle::driver
