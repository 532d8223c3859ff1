// The fields of one line of text, as words and numbers.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

#include "sparse/line_reader.h"

namespace tulle::sparse {

/// `text` in quotes, shortened and escaped so that a binary file gives a readable message.
std::string quote(std::string_view text);

std::string lowercase(std::string_view text);

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Whether `word` is one of those that single spaces separate in `list`.
bool is_listed(std::string_view word, std::string_view list);

/// As std::from_chars, but the number must be all of `text`.
template <typename Number>
std::errc parse_whole(std::string_view text, Number& value) {
  const char* const end = text.data() + text.size();
  const auto [stop, status] = std::from_chars(text.data(), end, value);
  return stop == end ? status : std::errc::invalid_argument;
}

/// Whether Fields takes all of `text` for a number, and it has a digit.
bool is_number(std::string_view text);

/// Whether the rest of a line, which follows a number and then `before`, starts with a percent sign
/// and not with a comment: it holds nothing but numbers, or the sign ends a cell between tabs.
bool is_percent_sign(std::string_view rest, char before);

/// "50 %" could mean 50 or 0.5.
[[noreturn]] void refuse_percentage(std::string_view text, const Place& place);

/// Takes blank-separated fields off a line. A number is understood in full or refused, through
/// `Place::fail`; `what` names the field in that message. The locale plays no part.
class Fields {
 public:
  Fields(std::string_view line, const Place& place) : line_(line), rest_(line), place_(place) {
    skip_blanks();
  }

  /// Whether nothing is left but a comment, which runs from '%' to the end of the line.
  bool at_end() const { return rest_.empty() || rest_.front() == '%'; }

  /// Empty after the last field.
  std::string_view word();
  /// Also takes "3.0" and "3e2", which programs that know only floats write.
  int64_t integer(std::string_view what);
  /// An integer that is not negative.
  int64_t size(std::string_view what);
  /// Also takes Fortran's "1.5D+02", and inf and nan. `Real` is float or double.
  template <typename Real>
  Real real(std::string_view what);

  template <typename Value>
  Value number(std::string_view what) {
    if constexpr (std::is_integral_v<Value>) {
      return integer(what);
    } else {
      return real<Value>(what);
    }
  }

  /// After a value: refuses a percent sign, which would pass for the start of a comment.
  void expect_no_percent_sign() const;

  /// Refuses any further field. `layout` says what the line should hold.
  void expect_end(std::string_view layout);

 private:
  void skip_blanks();
  /// Takes the next field if it is a number as std::from_chars spells them, as nearly all are.
  template <typename Number>
  bool take_plain(Number& value);
  std::string_view required_word(std::string_view what);

  std::string_view line_;
  std::string_view rest_;
  const Place& place_;
};

/// The next line that is neither blank nor a comment.
std::optional<Fields> next_data_line(LineReader& reader);

}  // namespace tulle::sparse
