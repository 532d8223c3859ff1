#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sparse/entry_batches.h"
#include "sparse/fields.h"
#include "sparse/table.h"
#include "sparse/text_formats.h"

namespace tulle::sparse {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr size_t kBatchEntries = size_t{1} << 12;

template <typename Value>
Value read_cell(std::string_view cell, std::string_view what, const Place& place) {
  Fields fields(cell, place);
  const auto value = fields.number<Value>(what);
  if (!fields.word().empty())
    place.fail("the ", what, " should be one number, but is ", quote(cell));
  return value;
}

class EdgeReader {
 public:
  /// Reads up to the first edge.
  EdgeReader(LineReader& reader, const ReadOptions& options)
      : reader_(reader), options_(options), columns_(options.columns) {
    check_columns();
    read_first_row();
    if (cells_.empty()) {
      if (declared_edges_) return;
      throw ValueError(reader.path(), ": the file is empty, or holds only comments");
    }
    if (cells_.size() < 2) {
      reader.fail("expected an edge, which is two ids, or a header, but found ", quote(cells_[0]));
    }
    width_ = cells_.size();
    if (!is_header(cells_)) {
      if (columns_.empty()) columns_ = columns_without_header();
      return;
    }
    if (columns_.empty()) columns_ = choose_columns(cells_, reader);
    const bool is_surely_a_header = names_both_ends(cells_);
    if (!next_row() && !is_surely_a_header) reader.fail("the file has no edges");
  }

  Field field() const { return columns_.size() == 3 ? Field::kReal : Field::kPattern; }

  template <typename Value>
  AnyCsr read() {
    EntryBatches<int32_t, Value> batches;
    for (; !cells_.empty(); next_row()) {
      if (cells_.size() > width_) {
        reader_.fail("there are ", cells_.size(), " columns, but the first row has ", width_);
      }
      if (edges_ == kMaxCount) reader_.fail<MemoryError>("the limit is ", kMaxCount, " edges");
      if (edges_++ % kBatchEntries == 0) batches.emplace_back().reserve(kBatchEntries);
      const int32_t first = id(0, "first id");
      const int32_t second = id(1, "second id");
      const Value weight =
          field() == Field::kPattern ? 1 : read_cell<Value>(cell(2), "weight", reader_);
      batches.back().push_back({first, second, weight});
      upward_edges_ += first <= second ? 1 : 0;
    }
    check_totals();
    return collect_rows(reader_.path(), nodes_, nodes_, Symmetry::kGeneral, std::move(batches));
  }

 private:
  void check_columns() const {
    std::vector<int> sorted = columns_;
    std::sort(sorted.begin(), sorted.end());
    if (sorted.empty()) return;
    if (sorted.size() < 2 || sorted.size() > 3 || sorted[0] < 0 ||
        std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) {
      throw ValueError("columns must be two or three different positions, counting from 0");
    }
  }

  void read_first_row() {
    std::optional<char> stated_separator;
    while (cells_.empty()) {
      const std::optional<std::string_view> line = reader_.next();
      if (!line) return;
      const size_t start = line->find_first_not_of(" \t");
      if (start != std::string_view::npos && starts_a_comment(line->substr(start))) {
        read_comment(line->substr(start + 1));
      } else if (line->size() == 5 && line->substr(0, 4) == "sep=") {  // For Excel.
        stated_separator = line->back();
      } else {
        separator_ = stated_separator.value_or(find_separator(*line));
        split_cells(*line, separator_, reader_, cells_);
      }
    }
  }

  /// SNAP's comments count the edges, as "Nodes: 4 Edges: 5", and name the columns.
  void read_comment(std::string_view comment) {
    last_comment_ = comment;
    last_comment_line_ = reader_.line_number();
    Fields words(comment, reader_);
    if (words.word() != "Nodes:" || words.word().empty() || words.word() != "Edges:") return;
    const std::string_view count = words.word();
    int64_t edges = 0;
    const auto [stop, status] = std::from_chars(count.data(), count.data() + count.size(), edges);
    if (status != std::errc() || stop != count.data() + count.size()) return;
    declared_edges_ = edges;
    declaring_line_ = reader_.line_number();
  }

  std::vector<int> columns_without_header() const {
    if (width_ == 2) return {0, 1};
    if (last_comment_.find('"') == std::string::npos) {
      const Place place(reader_.path(), last_comment_line_);
      Cells names;
      split_cells(last_comment_, separator_, place, names);
      if (names.size() == width_ && names_both_ends(names)) return choose_columns(names, place);
    }
    if (width_ > 3) {
      reader_.fail("there are ", width_, " columns and no header. If this is an edge list, pass ",
                   "columns=(first, second) or (first, second, weight), counting from 0");
    }
    return {0, 1, 2};
  }

  bool next_row() {
    cells_.clear();
    while (cells_.empty()) {
      const std::optional<std::string_view> line = reader_.next();
      if (!line) return false;
      split_cells(*line, separator_, reader_, cells_);
    }
    return true;
  }

  std::string_view cell(size_t role) const {
    const auto column = static_cast<size_t>(columns_[role]);
    return column < cells_.size() ? cells_[column] : std::string_view();
  }

  int32_t id(size_t role, std::string_view what) {
    const auto id = read_cell<int64_t>(cell(role), what, reader_);
    if (id < 0) reader_.fail("the ", what, " is negative: ", id);
    if (id >= nodes_) {
      if (id >= kMaxCount) refuse_id(reader_, id);
      nodes_ = id + 1;
      largest_id_line_ = reader_.line_number();
    }
    return static_cast<int32_t>(id);
  }

  [[noreturn]] static void refuse_id(const Place& place, int64_t id) {
    place.fail<MemoryError>("the id ", id, " is too large: ids are kept, so the matrix would ",
                            "have that many rows. Number the nodes from 0");
  }

  void check_totals() const {
    // An undirected graph may count each edge once, and list it both ways.
    const bool is_listed_both_ways =
        declared_edges_ == upward_edges_ && edges_ <= 2 * upward_edges_;
    if (declared_edges_ && *declared_edges_ != edges_ && !is_listed_both_ways) {
      reader_.fail("the file has ", edges_, " edges, but line ", declaring_line_, " declares ",
                   *declared_edges_, ". If that is meant, remove that line");
    }
    if (nodes_ - 2 * edges_ > options_.max_empty_rows) {
      refuse_id(Place(reader_.path(), largest_id_line_), nodes_ - 1);
    }
  }

  LineReader& reader_;
  const ReadOptions& options_;
  std::vector<int> columns_;
  char separator_ = kBlanks;
  size_t width_ = 0;
  /// Of the line last read. Empty at the end of the file.
  Cells cells_;
  std::string last_comment_;
  int64_t last_comment_line_ = 0;
  std::optional<int64_t> declared_edges_;
  int64_t declaring_line_ = 0;
  int64_t edges_ = 0;
  int64_t upward_edges_ = 0;
  int64_t nodes_ = 0;
  int64_t largest_id_line_ = 0;
};

}  // namespace

MatrixFile read_edge_list(LineReader& reader, const ReadOptions& options) {
  EdgeReader edges(reader, options);
  const auto read = [&](auto value) { return edges.read<decltype(value)>(); };
  return {with_value_type(edges.field(), options.reals, read), FileFormat::kEdgeList,
          edges.field()};
}

}  // namespace tulle::sparse
