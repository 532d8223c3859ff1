// The lines of a text file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tulle/base/error.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

/// A line of a file, for messages. `path` must outlive it.
class Place {
 public:
  Place(const std::string& path, int64_t line_number) : path_(path), line_number_(line_number) {}

  const std::string& path() const { return path_; }

  /// Counts from 1.
  int64_t line_number() const { return line_number_; }

  void advance(int64_t lines) { line_number_ += lines; }

  template <typename Kind = ValueError, typename... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw Kind(path_, ", line ", line_number_, ": ", parts...);
  }

 private:
  const std::string& path_;
  int64_t line_number_;
};

inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// Takes the first line off `text`, and gives it without its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

/// Streams a file through two buffers, and skips a UTF-8 byte order mark. As a Place, it is the
/// line last returned.
class LineReader : public Place {
 public:
  static constexpr size_t kMaxLineBytes = size_t{1} << 20;

  LineReader(const std::string& path, ReadBytes read);

  /// The next line without its ending, valid until the next call.
  std::optional<std::string_view> next();

  /// As many whole lines as are at hand, each with its ending; none at the end of the file. They
  /// stay valid through `read_ahead`. The caller counts them, with `advance`.
  std::string_view next_lines();

  /// Fetches what the next `next_lines` gives. It may run while other threads parse the last.
  void read_ahead();

  /// The text that is at hand and not yet taken.
  std::string_view peek() const { return whole_lines_.empty() ? partial_line_ : whole_lines_; }

  /// Lifts kMaxLineBytes, for a format whose lines grow with the matrix.
  void allow_long_lines() { allows_long_lines_ = true; }

 private:
  struct Buffer {
    std::unique_ptr<char[]> bytes;
    size_t size = 0;
  };

  /// Reads on until a whole line is at hand. False at the end of the file.
  bool fetch();

  ReadBytes read_;
  Buffer current_;
  Buffer previous_;
  std::string_view whole_lines_;
  std::string_view partial_line_;
  size_t capacity_ = kMaxLineBytes;
  bool at_end_of_file_ = false;
  bool allows_long_lines_ = false;
};

}  // namespace tulle::sparse
