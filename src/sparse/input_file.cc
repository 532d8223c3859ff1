#include "sparse/input_file.h"

#if TULLE_USE_ZLIB
#include <zlib.h>
#endif

#include <array>
#include <cerrno>
#include <filesystem>
#include <new>
#include <system_error>
#include <utility>

#include "tulle/base/error.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

#if TULLE_USE_ZLIB
/// Unpacks one member after another, with zeros allowed between them. zlib's own gzread takes a
/// member with a damaged start, and all that follows zeros, for the end of the file.
class InputFile::Gzip {
 public:
  explicit Gzip(InputFile& file) : file_(file) {
    constexpr int kExpectGzip = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kExpectGzip) != Z_OK) throw std::bad_alloc();
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream_); }

  size_t read(char* destination, size_t wanted) {
    stream_.next_out = reinterpret_cast<Bytef*>(destination);
    stream_.avail_out = static_cast<uInt>(wanted);
    while (stream_.avail_out > 0 && fetch()) {
      if (!is_in_member_ && *stream_.next_in == 0) {
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      is_in_member_ = status != Z_STREAM_END;
      if (is_in_member_ && status != Z_OK) throw OSError(file_.path_, ": the gzip data is corrupt");
      if (!is_in_member_) inflateReset(&stream_);
    }
    return wanted - stream_.avail_out;
  }

 private:
  /// False at the end of the file.
  bool fetch() {
    if (stream_.avail_in > 0) return true;
    stream_.next_in = stored_.data();
    stream_.avail_in = static_cast<uInt>(file_.read_stored(stored_.data(), stored_.size()));
    if (stream_.avail_in == 0 && is_in_member_) {
      throw OSError(file_.path_, ": the gzip data is truncated");
    }
    return stream_.avail_in > 0;
  }

  InputFile& file_;
  z_stream stream_{};
  std::array<Bytef, size_t{1} << 17> stored_;
  bool is_in_member_ = false;
};
#else
class InputFile::Gzip {
 public:
  explicit Gzip(InputFile& file) {
    throw OSError(file.path_,
                  ": it is gzipped, but this build of Tulle has no zlib. Unpack it first");
  }
  size_t read(char*, size_t) { return 0; }
};
#endif

void InputFile::fail_to(const char* action) const {
  if (errno == ENOMEM) throw std::bad_alloc();
  const std::string reason = std::generic_category().message(errno);
  throw OSError(path_, ": cannot ", action, " it: ", reason);
}

InputFile::InputFile(std::string path, std::optional<int64_t> max_unpacked_bytes)
    : path_(std::move(path)) {
  if (path_.find('\0') != std::string::npos) throw ValueError("a path cannot hold a NUL byte");
  std::error_code no_size;
  const auto stored_bytes = static_cast<int64_t>(std::filesystem::file_size(path_, no_size));
  max_unpacked_bytes_ =
      max_unpacked_bytes.value_or(default_unpacked_limit(no_size ? 0 : stored_bytes));
  constexpr int kFirstByteOfGzip = 0x1f;  // No text begins with it.
  std::FILE* file = std::fopen(path_.c_str(), "rbe");
  if (file == nullptr) fail_to("open");
  file_.reset(file, [](std::FILE* opened) { std::fclose(opened); });
  if (std::ungetc(std::fgetc(file), file) == kFirstByteOfGzip)
    gzip_ = std::make_unique<Gzip>(*this);
}

InputFile::~InputFile() = default;

size_t InputFile::read_stored(void* destination, size_t wanted) {
  const size_t count = std::fread(destination, 1, wanted, file_.get());
  if (std::ferror(file_.get()) != 0) fail_to("read");
  return count;
}

size_t InputFile::read(char* destination, size_t wanted) {
  if (!gzip_) return read_stored(destination, wanted);
  const size_t count = gzip_->read(destination, wanted);
  unpacked_bytes_ += static_cast<int64_t>(count);
  if (unpacked_bytes_ > max_unpacked_bytes_) {
    throw MemoryError(path_, ": it unpacks to more than the limit of ", max_unpacked_bytes_,
                      " bytes. If you trust it, raise max_unpacked_bytes");
  }
  return count;
}

}  // namespace tulle::sparse
