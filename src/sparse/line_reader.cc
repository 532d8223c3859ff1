#include "sparse/line_reader.h"

#include <algorithm>
#include <utility>

namespace tulle::sparse {

std::string_view take_line(std::string_view& text) {
  const size_t length = std::find_if(text.begin(), text.end(), is_line_end) - text.begin();
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(std::min(text.size(), length + (text.substr(length, 2) == "\r\n" ? 2 : 1)));
  return line;
}

LineReader::LineReader(const std::string& path, ReadBytes read)
    : Place(path, 0), read_(std::move(read)) {
  read_ahead();
  std::string_view& start = whole_lines_.empty() ? partial_line_ : whole_lines_;
  if (start.substr(0, 3) == "\xEF\xBB\xBF") start.remove_prefix(3);
  if (start.substr(0, 2) == "\xFF\xFE" || start.substr(0, 2) == "\xFE\xFF") {
    throw ValueError(path, ": this is UTF-16 text; save it as UTF-8 or ASCII");
  }
}

std::optional<std::string_view> LineReader::next() {
  if (!fetch()) return std::nullopt;
  advance(1);
  return take_line(whole_lines_);
}

std::string_view LineReader::next_lines() {
  fetch();
  return std::exchange(whole_lines_, {});
}

bool LineReader::fetch() {
  while (whole_lines_.empty() && !at_end_of_file_) {
    if (partial_line_.size() == capacity_) {
      if (!allows_long_lines_) {
        advance(1);
        fail("the line is longer than ", kMaxLineBytes, " bytes. Is this a text file?");
      }
      capacity_ *= 2;
    }
    read_ahead();
  }
  return !whole_lines_.empty();
}

void LineReader::read_ahead() {
  if (at_end_of_file_) return;
  std::swap(current_, previous_);
  // Left uninitialised, so that a small file touches few pages.
  if (current_.size < capacity_)
    current_ = {std::unique_ptr<char[]>(new char[capacity_]), capacity_};
  char* const bytes = current_.bytes.get();
  size_t size = partial_line_.copy(bytes, capacity_);
  size += read_(bytes + size, capacity_ - size);
  at_end_of_file_ = size < capacity_;
  if (at_end_of_file_ && size > 0 && !is_line_end(bytes[size - 1])) bytes[size++] = '\n';

  size_t whole = size;
  // The buffer may have ended between CR and LF.
  if (!at_end_of_file_ && bytes[size - 1] == '\r') --whole;
  while (whole > 0 && !is_line_end(bytes[whole - 1])) --whole;
  whole_lines_ = std::string_view(bytes, whole);
  partial_line_ = std::string_view(bytes + whole, size - whole);
}

}  // namespace tulle::sparse
