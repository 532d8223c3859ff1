// The few system calls on files that modules need.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "tulle/base/error.h"

namespace tulle::runtime {

/// Throws OSError for `errno`: "cannot `action`: No such file or directory".
[[noreturn]] inline void fail_to(const std::string& action) {
  throw OSError("cannot ", action, ": ", std::generic_category().message(errno));
}

/// The system would take the part before a NUL for the whole.
inline void check_no_nul(const std::string& text, const char* what) {
  if (text.find('\0') != std::string::npos) throw ValueError(what, " contains a NUL character");
}

/// Owns a file descriptor.
class File {
 public:
  /// Takes the result of a call that opens. `action` words the failures of this and of `write`.
  File(int descriptor, const std::string& action) : descriptor_(descriptor), action_(action) {
    if (descriptor < 0) fail_to(action);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  /// False if the file ends first.
  bool read(uint64_t offset, void* buffer, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t count = pread(descriptor_, static_cast<char*>(buffer) + done, size - done,
                                  static_cast<off_t>(offset + done));
      if (count == 0) return false;
      if (count < 0 && errno != EINTR) fail_to(action_);
      if (count > 0) done += count;
    }
    return true;
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) fail_to(action_);
      if (count > 0) bytes.remove_prefix(count);
    }
  }

 private:
  int descriptor_;
  std::string action_;
};

}  // namespace tulle::runtime
