// The bytes of a file, plain or gzipped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace tulle::sparse {

/// Goes by content, not by name. Throws OSError where the file cannot be opened, read or unpacked,
/// which in a build without zlib is so for all gzip data, and MemoryError past the limit.
class InputFile {
 public:
  InputFile(std::string path, std::optional<int64_t> max_unpacked_bytes);

  /// Returns how many bytes it read: `wanted`, unless the file ends first.
  size_t read(char* destination, size_t wanted);

 private:
  [[noreturn]] void fail_to(const char* action) const;

  std::string path_;
  std::shared_ptr<void> handle_;
  int64_t max_unpacked_bytes_ = 0;
  int64_t bytes_read_ = 0;
};

}  // namespace tulle::sparse
