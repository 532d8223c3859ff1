// Parses the lines after a Matrix Market header, a piece of the file at a time.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

#include "sparse/entry_batches.h"
#include "sparse/fields.h"
#include "sparse/matrix_market_header.h"

namespace tulle::sparse {

/// Which line of a piece each of its entries stands on.
class LineMap {
 public:
  /// Notes a blank line or a comment, met after `entries` entries.
  void skip(int64_t entries) {
    if (gaps_.empty() || gaps_.back().entries != entries) gaps_.push_back({entries, skipped_});
    gaps_.back().skipped = ++skipped_;
  }

  int64_t lines_before(int64_t entry) const {
    const auto after = std::partition_point(gaps_.begin(), gaps_.end(),
                                            [&](const Gap& gap) { return gap.entries <= entry; });
    return entry + (after == gaps_.begin() ? 0 : after[-1].skipped);
  }

 private:
  struct Gap {
    int64_t entries;
    int64_t skipped;
  };
  std::vector<Gap> gaps_;
  int64_t skipped_ = 0;
};

/// The entries of an array come without coordinates, which depend on the pieces before.
template <typename Index, typename Value>
class EntryParser {
 public:
  using Listed = ListedEntry<Index, Value>;

  explicit EntryParser(const MatrixMarketHeader& header)
      : header_(header),
        has_row_(header.format == MatrixMarketHeader::Format::kCoordinate),
        has_column_(has_row_ && header.object == MatrixMarketHeader::Object::kMatrix),
        has_value_(header.field != Field::kPattern) {}

  /// Appends the entries of whole lines, the first of which follows `before`. If it throws,
  /// `entries` and `lines` describe what came before the bad line.
  void parse(std::string_view text, const Place& before, std::vector<Listed>& entries,
             LineMap& lines) const {
    const char* next = text.data();
    const char* const end = next + text.size();
    while (next != end) {
      Listed entry{0, 0, 1};
      if (const char* const after = parse_plain(next, end, entry)) {
        next = after;
        entries.push_back(entry);
        continue;
      }
      std::string_view rest(next, end - next);
      const auto count = static_cast<int64_t>(entries.size());
      const Place place(before.path(), before.line_number() + lines.lines_before(count) + 1);
      Fields line(take_line(rest), place);
      next = rest.data();
      if (line.at_end()) {
        lines.skip(count);
      } else {
        entries.push_back(parse_any(line, place));
      }
    }
  }

 private:
  // The text ends with a line end, which stops each of these scans.
  static void skip_blanks(const char*& next) {
    while (is_blank(*next)) ++next;
  }

  static bool take_coordinate(const char*& next, int64_t extent, Index& coordinate) {
    const char* const first = next;
    uint64_t number = 0;
    for (unsigned digit = 0; (digit = *next - unsigned{'0'}) < 10; ++next) {
      number = number * 10 + digit;
    }
    coordinate = static_cast<Index>(number - 1);
    const bool is_valid = next - first <= std::numeric_limits<int64_t>::digits10 &&
                          number - 1 < static_cast<uint64_t>(extent) &&
                          (is_blank(*next) || is_line_end(*next));
    skip_blanks(next);
    return is_valid;
  }

  template <typename Number>
  static bool take_value(const char*& next, const char* end, Number& value) {
    const auto [stop, status] = std::from_chars(next, end, value);
    skip_blanks(next = stop);
    return status == std::errc();
  }

  static bool take_value(const char*& next, const char* end, std::complex<double>& value) {
    double real = 0;
    double imaginary = 0;
    const bool is_valid =
        take_value(next, end, real) && is_blank(next[-1]) && take_value(next, end, imaginary);
    value = {real, imaginary};
    return is_valid;
  }

  static Value value_of(Fields& line) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return line.number<Value>("value");
    } else {
      return {line.number<double>("real part"), line.number<double>("imaginary part")};
    }
  }

  /// Takes a valid line in the usual spelling, and gives the next one. Null for all others.
  const char* parse_plain(const char* next, const char* end, Listed& entry) const {
    skip_blanks(next);
    if (has_row_ && !take_coordinate(next, header_.rows, entry.row)) return nullptr;
    if (has_column_ && !take_coordinate(next, header_.columns, entry.column)) return nullptr;
    if (has_value_ && !take_value(next, end, entry.value)) return nullptr;
    if (!is_line_end(*next) || has_no_mirror_image(entry)) return nullptr;
    return next + (*next == '\r' && next + 1 != end && next[1] == '\n' ? 2 : 1);
  }

  bool has_no_mirror_image(const Listed& entry) const {
    return std::is_integral_v<Value> && header_.symmetry == Symmetry::kSkewSymmetric &&
           entry.value == std::numeric_limits<Value>::lowest();
  }

  static Index coordinate(Fields& line, const Place& place, std::string_view axis, int64_t extent) {
    const int64_t number = line.integer(axis);
    if (number < 1 || number > extent) {
      place.fail("the ", axis, " is ", number, ", but the matrix has ", extent, " ", axis, "s",
                 number == 0 ? ". Matrix Market counts from 1" : "");
    }
    return static_cast<Index>(number - 1);
  }

  Listed parse_any(Fields& line, const Place& place) const {
    Listed entry{0, 0, 1};
    if (has_row_) entry.row = coordinate(line, place, "row", header_.rows);
    if (has_column_) entry.column = coordinate(line, place, "column", header_.columns);
    if (has_value_) {
      entry.value = value_of(line);
      line.expect_no_percent_sign();
    }
    // Whoever writes several on a line means a row, and reading on would transpose the matrix.
    if (!has_row_) line.expect_end("one value on each line of an array, column by column");
    line.expect_end(has_value_ ? "coordinates and one value"
                               : "coordinates, since the banner says 'pattern'");
    if (has_no_mirror_image(entry)) {
      place.fail("the mirror image of ", entry.value, " does not fit in int64");
    }
    return entry;
  }

  const MatrixMarketHeader header_;
  const bool has_row_;
  const bool has_column_;
  const bool has_value_;
};

}  // namespace tulle::sparse
