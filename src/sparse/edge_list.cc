#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "sparse/edge_table.h"
#include "sparse/entry_batches.h"
#include "sparse/fields.h"
#include "sparse/mirror_images.h"
#include "sparse/text_formats.h"

namespace tulle::sparse {
namespace {

using Direction = EdgeNotes::Direction;
using Weights = ColumnRoles::Weights;

template <typename Number>
bool is_plainly(std::string_view cell, Number& value) {
  return parse_whole(cell, value) == std::errc();
}

template <typename Value>
Value read_cell(std::string_view cell, std::string_view what, const Place& place) {
  if (cell.find('%') != std::string_view::npos) refuse_percentage(cell, place);
  Fields fields(cell, place);
  const auto value = fields.number<Value>(what);
  if (!fields.word().empty())
    place.fail("the ", what, " should be one number, but is ", quote(cell));
  return value;
}

/// From 1995 to 2038, in seconds, milliseconds, microseconds or nanoseconds since 1970.
bool could_be_times(double least, double greatest) {
  constexpr std::array kUnits = {1.0, 1e3, 1e6, 1e9};
  return least < greatest &&
         std::any_of(
             kUnits.begin(), kUnits.end(),
             [&](double unit) { return least >= 8e8 * unit && greatest < 0x1p31 * unit; });
}

template <typename Value>
class EdgeReader {
 public:
  EdgeReader(EdgeTable& table, const LineReader& reader, const ReadOptions& options)
      : table_(table), reader_(reader), options_(options), first_line_(reader.line_number()) {}

  AnyCsr read() && {
    const bool has_weights = table_.roles().used.size() == 3;
    for (; !table_.at_end(); table_.next_row()) {
      if (edges_++ == kMaxCount) reader_.fail<MemoryError>("the limit is ", kMaxCount, " edges");
      const int32_t first = id(0, "first id");
      const int32_t second = id(1, "second id");
      append(batches_, {first, second, has_weights ? weight() : 1});
      upward_edges_ += first <= second ? 1 : 0;
      downward_edges_ += first >= second ? 1 : 0;
    }
    if (edges_ > 0) check_weights();
    if (table_.is_bare()) refuse_line_of_sizes(has_weights);
    check_totals();

    const Direction direction = table_.notes().direction();
    if (direction == Direction::kDirected) return collect(Symmetry::kGeneral);
    const bool is_one_triangle = std::max(upward_edges_, downward_edges_) == edges_;
    if (direction == Direction::kUndirected && is_one_triangle && edges_ <= kMaxCount / 2) {
      return collect(Symmetry::kSymmetric);
    }
    return with_mirror_images(std::get<Csr<int32_t, Value>>(collect(Symmetry::kGeneral)));
  }

 private:
  int32_t id(size_t role, std::string_view what) {
    int64_t id = 0;
    if (!is_plainly(table_.cell(role), id)) id = unusual_id(role, what);
    if (id < 0) reader_.fail("the ", what, " is negative: ", id);
    if (id >= nodes_) {
      if (id >= kMaxCount) refuse_id(reader_, id);
      nodes_ = id + 1;
      largest_id_line_ = reader_.line_number();
    }
    return static_cast<int32_t>(id);
  }

  int64_t unusual_id(size_t role, std::string_view what) const {
    const std::string_view cell = table_.cell(role);
    if (cell.find_first_not_of("0123456789+-., '%") != std::string_view::npos && !is_number(cell)) {
      reader_.fail("the ", what, " should be an integer, but is ", quote(cell), ". If the nodes ",
                   "have names, number them from 0 first, as pandas.factorize does. If this line ",
                   "is no edge, start it with #");
    }
    const size_t point = cell.find('.');
    if (point >= 1 && point <= 3 && cell[0] != '0' && cell.size() == point + 4 &&
        table_.cell(1 - role).find('.') == std::string_view::npos) {
      reader_.fail("the ", what, " ", quote(cell), " seems to have a point between its thousands. ",
                   "Write ids with digits alone");
    }
    return read_cell<int64_t>(cell, what, reader_);
  }

  [[noreturn]] static void refuse_id(const Place& place, int64_t id) {
    place.fail<MemoryError>("the id ", id, " is too large: ids are kept, so the matrix would ",
                            "have that many rows. Number the nodes from 0");
  }

  Value weight() {
    const std::string_view cell = table_.cell(2);
    Value value = 0;
    if (!is_plainly(cell, value)) value = read_cell<Value>(cell, "weight", reader_);
    const auto real = static_cast<double>(value);
    least_weight_ = std::min(least_weight_, real);
    greatest_weight_ = std::max(greatest_weight_, real);
    if (table_.roles().weights == Weights::kUnknownName && !has_fraction_) {
      has_fraction_ = real != std::trunc(real);
    }
    if (std::abs(real) >= 0x1p53 && options_.reals == ReadOptions::Reals::kUnstated) {
      check_exact(cell, real);
    }
    return value;
  }

  /// Unlike Matrix Market, an edge list does not say that its numbers are reals.
  void check_exact(std::string_view cell, double real) const {
    uint64_t magnitude = 0;
    if (is_plainly(cell.substr(cell.find_first_not_of("+-")), magnitude) &&
        static_cast<long double>(magnitude) != std::abs(real)) {
      reader_.fail("float64 cannot hold the weight ", cell, " exactly. Pass dtype='int64', or ",
                   "dtype='float64' to round it");
    }
  }

  void check_weights() const {
    const Weights weights = table_.roles().weights;
    if (weights == Weights::kCertain) return;
    const bool are_times = could_be_times(least_weight_, greatest_weight_);
    if (!are_times && (weights == Weights::kUnnamed || has_fraction_)) return;
    throw ValueError(reader_.path(), ": it is not clear whether column ", table_.roles().used[2],
                     " holds weights, since its numbers ",
                     are_times ? "look like Unix times" : "are whole and its name is not known",
                     ". ", kPassColumns);
  }

  /// Many programs start a file with "nodes edges" or "rows columns entries".
  void refuse_line_of_sizes(bool has_weights) const {
    constexpr int64_t kLeastEvidence = 3;
    if (edges_ - 1 < kLeastEvidence) return;
    const auto [rows, second, third] = batches_[0][0];
    const auto count = static_cast<double>(edges_ - 1);
    if ((has_weights ? static_cast<double>(third) : second) != count) return;
    for (const auto& batch : batches_) {
      for (const auto& edge : batch) {
        if (&edge == batches_[0].data()) continue;
        if (edge.row > rows || edge.column > (has_weights ? second : rows)) return;
      }
    }
    Place(reader_.path(), first_line_)
        .fail("this looks like the sizes of the graph, and not like an edge. If so, start the ",
              "line with #, or for a METIS graph end the file's name in .graph. If it is an edge, ",
              "pass columns=(0, 1", has_weights ? ", 2)" : ")");
  }

  void check_totals() const {
    if (const std::optional<EdgeNotes::Count>& count = table_.notes().count()) {
      // An undirected graph may count each edge once, and list it both ways.
      const bool is_listed_both_ways = count->edges == upward_edges_ && edges_ <= 2 * upward_edges_;
      if (count->edges != edges_ && !is_listed_both_ways) {
        reader_.fail("the file has ", edges_, " edges, but line ", count->line, " declares ",
                     count->edges, ". If that is meant, remove that line");
      }
    }
    if (nodes_ - 2 * edges_ > options_.max_empty_rows) {
      refuse_id(Place(reader_.path(), largest_id_line_), nodes_ - 1);
    }
  }

  AnyCsr collect(Symmetry symmetry) {
    return collect_rows(reader_.path(), nodes_, nodes_, symmetry, std::exchange(batches_, {}));
  }

  AnyCsr with_mirror_images(Csr<int32_t, Value> listed) {
    const Asymmetry asymmetry = find_asymmetry(listed);
    if (!asymmetry.lone && !asymmetry.unequal) return listed;
    const EdgeNotes& notes = table_.notes();
    const Place claim(reader_.path(), notes.undirected_line());
    if (notes.direction() == Direction::kContradictory) {
      claim.fail("it is not clear whether the graph is undirected. Let one comment, and only one, ",
                 "start with 'Undirected' or 'Directed'");
    }
    if (asymmetry.unequal && !notes.has_parallel_edges()) {
      const auto [row, column] = *asymmetry.unequal;
      claim.fail("the graph is undirected, but (", row, ", ", column, ") and (", column, ", ", row,
                 ") are listed with different weights, or not equally often. Make them agree, or ",
                 "remove this line to read the edges as listed");
    }
    int64_t entries = 0;
    for_each_entry(listed, [&](int32_t row, int32_t column, Value value) {
      const bool is_mirrored =
          row != column && (notes.has_parallel_edges() || !mirror_image(listed, row, column));
      entries += is_mirrored ? 2 : 1;
      if (entries > kMaxCount) claim.fail<MemoryError>("the limit is ", kMaxCount, " edges");
      append(batches_, {row, column, value});
      if (is_mirrored) append(batches_, {column, row, value});
    });
    listed = {};
    return collect(Symmetry::kGeneral);
  }

  EdgeTable& table_;
  const LineReader& reader_;
  const ReadOptions& options_;
  const int64_t first_line_;
  EntryBatches<int32_t, Value> batches_;
  int64_t edges_ = 0;
  int64_t upward_edges_ = 0;
  int64_t downward_edges_ = 0;
  int64_t nodes_ = 0;
  int64_t largest_id_line_ = 0;
  double least_weight_ = std::numeric_limits<double>::infinity();
  double greatest_weight_ = -std::numeric_limits<double>::infinity();
  bool has_fraction_ = false;
};

}  // namespace

MatrixFile read_edge_list(LineReader& reader, const ReadOptions& options) {
  EdgeTable table(reader, options.columns);
  const Field field = table.roles().used.size() == 3 ? Field::kReal : Field::kPattern;
  const auto read = [&](auto value) {
    return EdgeReader<decltype(value)>(table, reader, options).read();
  };
  const bool is_undirected = table.notes().direction() != Direction::kDirected;
  return {with_value_type(field, options.reals, read), FileFormat::kEdgeList, field,
          is_undirected ? Symmetry::kSymmetric : Symmetry::kGeneral};
}

}  // namespace tulle::sparse
