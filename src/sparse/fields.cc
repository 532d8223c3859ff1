#include "sparse/fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <system_error>

namespace tulle::sparse {
namespace {

/// Respells a number for std::from_chars, which takes neither a plus sign nor a D exponent.
std::string standard_spelling(std::string_view word) {
  if (word.size() > 1 && word[0] == '+' && word[1] != '-') word.remove_prefix(1);
  std::string text(word);
  std::replace_if(text.begin(), text.end(), [](char c) { return c == 'D' || c == 'd'; }, 'e');
  return text;
}

/// Whether a finite number has no fraction. Its digits decide, since parsing may round one away.
bool is_whole(const std::string& text) {
  const size_t digits_end = std::min(text.size(), text.find_first_of("eE"));
  const size_t last = text.find_last_of("123456789", digits_end);
  if (last == std::string::npos) return true;
  const auto point = static_cast<int64_t>(std::min(digits_end, text.find('.')));
  const int64_t decimals =
      static_cast<int64_t>(last) - point + (static_cast<int64_t>(last) < point ? 1 : 0);
  int64_t exponent = 0;
  if (digits_end < text.size()) {
    parse_whole(standard_spelling(std::string_view(text).substr(digits_end + 1)), exponent);
  }
  return exponent >= decimals;
}

/// Of the character that `text` starts with, in UTF-8, or 0. The ranges that hold controls and
/// look-alikes of the space, the minus and the digits give 0, so that a message shows them up.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first >= ' ' && first <= '~') return 1;
  if (first < 0xc3 || first == 0xe2 || first > 0xed) return 0;
  const size_t length = first < 0xe0 ? 2 : 3;
  const auto continues = [](unsigned char c) { return c >> 6 == 2; };
  const bool is_whole =
      text.size() >= length && std::all_of(text.begin() + 1, text.begin() + length, continues);
  return is_whole ? length : 0;
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

bool is_listed(std::string_view word, std::string_view list) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.size(), list.find(' ', start));
    if (list.substr(start, end - start) == word) return true;
  }
  return false;
}

bool is_number(std::string_view text) {
  double value = 0;
  return std::any_of(text.begin(), text.end(), is_digit) &&
         parse_whole(standard_spelling(text), value) != std::errc::invalid_argument;
}

bool is_percent_sign(std::string_view rest, char before) {
  if (rest.substr(0, 1) != "%") return false;
  return rest.find_first_not_of("0123456789.,;% \t", 1) == std::string_view::npos ||
         (before == ' ' && rest[1] == '\t');
}

void refuse_percentage(std::string_view text, const Place& place) {
  place.fail(quote(text), " has a percent sign. Write the number that is meant, such as 0.5 or 50");
}

std::string quote(std::string_view text) {
  constexpr size_t kShown = 40;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "'";
  for (size_t i = 0; i < std::min(text.size(), kShown);) {
    const size_t length = printable_length(text.substr(i));
    const auto c = static_cast<unsigned char>(text[i]);
    if (length > 0) {
      quoted += text.substr(i, length);
    } else {
      quoted += {'\\', 'x', kDigits[c / 16], kDigits[c % 16]};
    }
    i += std::max<size_t>(length, 1);
  }
  return quoted + (text.size() > kShown ? "...'" : "'");
}

void Fields::skip_blanks() {
  while (!rest_.empty() && is_blank(rest_.front())) rest_.remove_prefix(1);
}

template <typename Number>
bool Fields::take_plain(Number& value) {
  const char* const end = rest_.data() + rest_.size();
  const auto [stop, status] = std::from_chars(rest_.data(), end, value);
  if (status != std::errc() || (stop != end && !is_blank(*stop))) return false;
  rest_.remove_prefix(stop - rest_.data());
  skip_blanks();
  return true;
}

std::string_view Fields::word() {
  const std::string_view word =
      rest_.substr(0, std::find_if(rest_.begin(), rest_.end(), is_blank) - rest_.begin());
  rest_.remove_prefix(word.size());
  skip_blanks();
  return word;
}

std::string_view Fields::required_word(std::string_view what) {
  if (at_end()) place_.fail("the ", what, " is missing");
  return word();
}

int64_t Fields::integer(std::string_view what) {
  int64_t value = 0;
  if (take_plain(value)) return value;

  const std::string_view field = required_word(what);
  const std::string text = standard_spelling(field);
  const std::errc status = parse_whole(text, value);
  if (status == std::errc()) return value;
  if (status == std::errc::result_out_of_range) {
    place_.fail("the ", what, " ", quote(field), " does not fit in int64");
  }
  double real = 0;
  if (parse_whole(text, real) != std::errc() || !std::isfinite(real) || !is_whole(text)) {
    place_.fail("the ", what, " should be an integer, but is ", quote(field));
  }
  // Its 64 bits or more of mantissa hold every int64.
  long double exact = 0;
  if (parse_whole(text, exact) != std::errc() || exact < -0x1p63L || exact >= 0x1p63L) {
    place_.fail("the ", what, " ", quote(field), " does not fit in int64");
  }
  return static_cast<int64_t>(exact);
}

int64_t Fields::size(std::string_view what) {
  const int64_t value = integer(what);
  if (value < 0) place_.fail("the ", what, " is negative: ", value);
  return value;
}

template <typename Real>
Real Fields::real(std::string_view what) {
  Real value = 0;
  if (take_plain(value)) return value;

  const std::string_view field = required_word(what);
  const std::string text = standard_spelling(field);
  const std::errc status = parse_whole(text, value);
  if (status == std::errc()) return value;
  if (status != std::errc::result_out_of_range) {
    const bool has_comma = field.find(',') != std::string_view::npos;
    place_.fail("the ", what, " should be a number, but is ", quote(field),
                has_comma ? ". Write a decimal point, and no commas" : "");
  }
  // A tiny number rounds to zero like any other rounding. A huge one would turn into infinity.
  long double wide = 0;
  if (parse_whole(text, wide) != std::errc() || std::abs(wide) > 1) {
    place_.fail("the ", what, " ", quote(field), " is outside the range of float",
                8 * sizeof(Real));
  }
  return static_cast<Real>(wide);
}

template float Fields::real(std::string_view);
template double Fields::real(std::string_view);

void Fields::expect_no_percent_sign() const {
  if (!rest_.empty() && is_percent_sign(rest_, rest_.data()[-1])) refuse_percentage(line_, place_);
}

void Fields::expect_end(std::string_view layout) {
  if (!at_end()) place_.fail("expected only ", layout, ", but ", quote(rest_), " follows");
}

std::optional<Fields> next_data_line(LineReader& reader) {
  while (const std::optional<std::string_view> line = reader.next()) {
    Fields fields(*line, reader);
    if (!fields.at_end()) return fields;
  }
  return std::nullopt;
}

}  // namespace tulle::sparse
