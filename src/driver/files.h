// The files that an export reads and writes. Every failure is an OSError.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace tulle::driver {

/// A private folder, which goes with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// An absolute path.
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  /// Returns the path of the new file.
  std::string add(const std::string& name, std::string_view bytes) const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);

/// Writes through a FileReplacement.
void replace_file(const std::string& path, std::string_view bytes, mode_t mode);

}  // namespace tulle::driver
