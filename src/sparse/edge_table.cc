#include "sparse/edge_table.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

void check_columns(std::vector<int> columns) {
  std::sort(columns.begin(), columns.end());
  if (columns.empty()) return;
  if (columns.size() < 2 || columns.size() > 3 || columns[0] < 0 ||
      std::adjacent_find(columns.begin(), columns.end()) != columns.end()) {
    throw ValueError("columns must be two or three different positions, counting from 0");
  }
}

}  // namespace

EdgeTable::EdgeTable(LineReader& reader, std::vector<int> columns)
    : reader_(reader), roles_{std::move(columns)} {
  check_columns(roles_.used);
  read_first_row();
  if (at_end()) {
    if (notes_.count()) return;
    throw ValueError(reader.path(), ": the file is empty, or holds only comments");
  }
  if (cells_.size() < 2) {
    reader.fail("expected an edge, which is two ids, or a header, but found ", quote(cells_[0]));
  }
  width_ = cells_.size();
  if (is_header(cells_)) {
    read_header();
  } else {
    do_without_header();
  }
  if (at_end()) return;
  has_started_ = true;
  find_direction_column();
  check_row();
}

void EdgeTable::next_row() {
  if (read_row()) check_row();
}

void EdgeTable::read_first_row() {
  const int64_t title_lines = count_title_lines(reader_.peek());
  std::optional<char> stated_separator;
  while (cells_.empty()) {
    const std::optional<std::string_view> line = reader_.next();
    if (!line) return;
    line_ = *line;
    if (line_.size() == 5 && line_.substr(0, 4) == "sep=") {  // For Excel.
      stated_separator = line_.back();
    } else if (reader_.line_number() <= title_lines || starts_a_comment(trim(line_))) {
      take_note();
    } else {
      separator_ = stated_separator.value_or(find_separator(line_));
      split_cells(line_, separator_, reader_, cells_);
    }
  }
}

void EdgeTable::take_note() {
  const size_t start = line_.find_first_not_of("#% \t");
  if (start != std::string_view::npos) notes_.add(line_.substr(start), reader_);
}

bool EdgeTable::read_row() {
  cells_.clear();
  while (cells_.empty()) {
    const std::optional<std::string_view> line = reader_.next();
    if (!line) return false;
    line_ = *line;
    split_cells(line_, separator_, reader_, cells_);
    if (cells_.empty() && !has_started_) take_note();
  }
  return true;
}

void EdgeTable::read_header() {
  const std::string header(line_);
  const Cells names = split_prose(header, separator_);
  const Place place(reader_.path(), reader_.line_number());
  if (!read_row() && !names_both_ends(names)) reader_.fail("the file has no edges");
  if (roles_.used.empty()) roles_ = choose_columns(names, cells_, place);
}

void EdgeTable::do_without_header() {
  const std::optional<EdgeNotes::Names> names = notes_.header(separator_, width_);
  if (!names && separator_ == kBlanks && !notes_.is_konect()) {
    const std::string_view number = find_spaced_number(line_, cells_);
    if (!number.empty()) {
      reader_.fail(quote(number), " could be one number or two. Take the spaces out of the ",
                   "numbers, or add a header that names the columns");
    }
  }
  if (!roles_.used.empty()) return;
  if (names) {
    roles_ = choose_columns(names->cells, cells_, Place(reader_.path(), names->line));
    return;
  }
  if (cell_at(cells_, 2).substr(0, 1) == "{") {
    reader_.fail("NetworkX's attributes in braces are not supported. Save the graph with ",
                 "write_weighted_edgelist, or with write_edgelist and data=False");
  }
  if (width_ > (notes_.is_konect() ? 4 : 3)) {
    reader_.fail("there are ", width_, " columns and no header. If this is an edge list, pass ",
                 "columns=(first, second) or (first, second, weight), counting from 0");
  }
  is_bare_ = !notes_.is_konect() && !notes_.count();
  roles_.used = {0, 1};
  if (width_ == 2) return;
  if (const EdgeNotes::Note* note =
          notes_.is_konect() ? nullptr : notes_.mention_of_times(width_)) {
    Place(reader_.path(), note->line)
        .fail(quote(note->text), " suggests a column of times, which are no weights. ",
              kPassColumns);
  }
  roles_.used.push_back(2);
  roles_.weights = ColumnRoles::Weights::kUnnamed;
}

void EdgeTable::find_direction_column() {
  const auto found = std::find_if(cells_.begin(), cells_.end(), [](std::string_view cell) {
    return is_listed(lowercase(cell), "directed undirected");
  });
  if (found == cells_.end()) return;
  direction_column_ = static_cast<int>(found - cells_.begin());
  direction_ = lowercase(*found);
  notes_.add(direction_, reader_);
}

void EdgeTable::check_row() const {
  if (cells_.size() > width_) {
    const bool has_spaced_number = !find_spaced_number(line_, cells_).empty();
    reader_.fail("there are ", cells_.size(), " columns, but the first row has ", width_,
                 has_spaced_number ? ". Take the spaces out of the numbers"
                 : is_bare_        ? ". If this is a METIS graph, end its name in .graph"
                                   : "");
  }
  // Cutting at blanks would move the later cells into the gap.
  if (cells_.size() < width_ && separator_ == kBlanks &&
      (line_.front() == '\t' || trim(line_).find("\t\t") != std::string_view::npos)) {
    reader_.fail("a cell is empty, so there are ", cells_.size(),
                 " columns, but the first row has ", width_);
  }
  for (const int column : roles_.textual) {
    if (is_number(cell_at(cells_, column))) {
      reader_.fail("column ", column, " holds a number here, but none in the first row, so it is ",
                   "not clear whether it holds weights. ", kPassColumns);
    }
  }
  if (!direction_.empty() && lowercase(cell_at(cells_, direction_column_)) != direction_) {
    reader_.fail("the first edge is ", direction_, ", but this one is ",
                 quote(cell_at(cells_, direction_column_)), ". List each undirected edge both ",
                 "ways, and remove column ", direction_column_);
  }
}

}  // namespace tulle::sparse
