// The one way in which Tulle writes a file that its user names.
#pragma once

#include <sys/types.h>

#include <string>

namespace tulle {

/// A draft beside `path`, which takes its place on `commit` and is removed otherwise. A reader of
/// `path` sees the old file or the new one, also after a crash. A symbolic link is followed.
///
/// Before it holds a byte, the draft has the permissions of the old file, with its access control
/// list, and its owner and group as far as this process may give them. At no time can anyone else
/// read it who could not read the old file. Without an old file it gets `mode`, less the umask.
class FileReplacement {
 public:
  /// Throws OSError, as `commit` does.
  explicit FileReplacement(const std::string& path, mode_t mode = 0666);
  FileReplacement(const FileReplacement&) = delete;
  FileReplacement& operator=(const FileReplacement&) = delete;
  ~FileReplacement() { discard(); }

  /// Open for writing, until `commit` or `discard`.
  int descriptor() const { return descriptor_; }

  void commit();
  /// Does nothing after `commit`.
  void discard() noexcept;

 private:
  std::string action_;
  std::string destination_;
  std::string draft_;
  int descriptor_ = -1;
};

}  // namespace tulle
