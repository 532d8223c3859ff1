// The bytes of a file, plain or gzipped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

namespace tulle::sparse {

/// Goes by content, not by name. Throws OSError where the file cannot be opened, read or unpacked,
/// which in a build without zlib is so for all gzip data, and MemoryError past the limit.
class InputFile {
 public:
  InputFile(std::string path, std::optional<int64_t> max_unpacked_bytes);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// Returns how many bytes it read: `wanted`, unless the file ends first.
  size_t read(char* destination, size_t wanted);

 private:
  class Gzip;

  [[noreturn]] void fail_to(const char* action) const;
  size_t read_stored(void* destination, size_t wanted);

  std::string path_;
  std::shared_ptr<std::FILE> file_;
  std::unique_ptr<Gzip> gzip_;
  int64_t max_unpacked_bytes_ = 0;
  int64_t unpacked_bytes_ = 0;
};

}  // namespace tulle::sparse
