// The rows of an edge list, with the meaning of their columns settled.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "sparse/column_names.h"
#include "sparse/edge_notes.h"
#include "sparse/line_reader.h"
#include "sparse/table.h"

namespace tulle::sparse {

class EdgeTable {
 public:
  /// Reads up to the first edge. `columns`, unless empty, overrules what the file says of them.
  EdgeTable(LineReader& reader, std::vector<int> columns);

  const EdgeNotes& notes() const { return notes_; }
  const ColumnRoles& roles() const { return roles_; }
  /// Whether neither the caller nor the file has said what the columns are.
  bool is_bare() const { return is_bare_; }

  bool at_end() const { return cells_.empty(); }
  void next_row();

  /// Of the present row: 0 and 1 are the ids, and 2 is the weight. Empty if it is missing.
  std::string_view cell(size_t role) const { return cell_at(cells_, roles_.used[role]); }

 private:
  void read_first_row();
  void take_note();
  bool read_row();
  void read_header();
  void do_without_header();
  void find_direction_column();
  void check_row() const;

  LineReader& reader_;
  EdgeNotes notes_;
  ColumnRoles roles_;
  bool is_bare_ = false;
  /// Comments among the edges say nothing of the whole.
  bool has_started_ = false;
  char separator_ = kBlanks;
  size_t width_ = 0;
  std::string_view line_;
  Cells cells_;
  /// Gephi's "Type", and what it says in the first row. Empty without such a column.
  int direction_column_ = 0;
  std::string direction_;
};

}  // namespace tulle::sparse
