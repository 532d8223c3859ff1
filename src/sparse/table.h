// The rows of an edge list as cells, and where its table starts.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sparse/line_reader.h"

namespace tulle::sparse {

using Cells = std::vector<std::string_view>;

/// Empty past the last.
inline std::string_view cell_at(const Cells& cells, size_t column) {
  return column < cells.size() ? cells[column] : std::string_view();
}

/// Stands for any run of spaces and tabs.
constexpr char kBlanks = ' ';

/// '#' and '%' start a comment, except in a spreadsheet's error value, such as "#N/A".
bool starts_a_comment(std::string_view text);

/// What separates the cells of a table whose first row is `line`: one of ";|,\t", or kBlanks.
char find_separator(std::string_view line);

/// Cuts `line` into cells, without their quotes and surrounding blanks. Empty cells at the end are
/// dropped, and so is a comment in the place of a cell. A percent sign stays with its number,
/// and after a name, "# of calls" is another.
void split_cells(std::string_view line, char separator, const Place& place, Cells& cells);

/// The same for a line that need not be a row. It is one cell if its quotes do not pair.
Cells split_prose(std::string_view line, char separator);

/// Whether the row holds names. One that mixes names and numbers is data, and fails as such.
bool is_header(const Cells& cells);

/// Of a row that was cut at blanks: two cells that could be one number, as in "1 000". Or nothing.
std::string_view find_spaced_number(std::string_view line, const Cells& cells);

/// How many lines at the start of `text` are titles, with the comments and blank lines among them.
/// A line that could be a damaged edge is a title only above a header that names both ids.
int64_t count_title_lines(std::string_view text);

}  // namespace tulle::sparse
