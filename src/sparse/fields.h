// The fields of one line of text, as words and numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "sparse/line_reader.h"

namespace tulle::sparse {

/// `text` in quotes, shortened and escaped so that a binary file gives a readable message.
std::string quote(std::string_view text);

std::string lowercase(std::string_view text);

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

/// Takes blank-separated fields off a line. A number is understood in full or refused, through
/// `Place::fail`; `what` names the field in that message. The locale plays no part.
class Fields {
 public:
  Fields(std::string_view line, const Place& place) : rest_(line), place_(place) { skip_blanks(); }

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

  /// Refuses any further field. `layout` says what the line should hold.
  void expect_end(std::string_view layout);

 private:
  void skip_blanks();
  /// Takes the next field if it is a number as std::from_chars spells them, as nearly all are.
  template <typename Number>
  bool take_plain(Number& value);
  std::string_view required_word(std::string_view what);

  std::string_view rest_;
  const Place& place_;
};

/// The next line that is neither blank nor a comment.
std::optional<Fields> next_data_line(LineReader& reader);

}  // namespace tulle::sparse
