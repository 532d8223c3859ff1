// The rows of an edge list as cells, and what its columns mean.
#pragma once

#include <string_view>
#include <vector>

#include "sparse/line_reader.h"

namespace tulle::sparse {

using Cells = std::vector<std::string_view>;

/// Stands for any run of spaces and tabs.
constexpr char kBlanks = ' ';

/// '#' and '%' start a comment, except in a spreadsheet's error value, such as "#N/A".
bool starts_a_comment(std::string_view text);

/// What separates the cells of a table whose first row is `line`: one of ";|,\t", or kBlanks.
char find_separator(std::string_view line);

/// Cuts `line` into cells, without their quotes and surrounding blanks. Empty cells at the end are
/// dropped, and so is a comment in the place of a cell.
void split_cells(std::string_view line, char separator, const Place& place, Cells& cells);

/// Whether the row holds names. One that mixes names and numbers is data, and fails as such.
bool is_header(const Cells& cells);

/// Whether two of the names stand for the ends of an edge, as "source" and "ToNodeId" do.
bool names_both_ends(const Cells& names);

/// The columns of the two ids, then that of the weight, if any. Fails where the names leave doubt.
std::vector<int> choose_columns(const Cells& names, const Place& place);

}  // namespace tulle::sparse
