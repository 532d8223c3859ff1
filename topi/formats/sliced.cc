// Sliced ELL with diagonals; see docs/internals/formats.md.
//
// A slot holds one entry for each lane. In a diagonal, the lanes are adjacent rows and have
// adjacent columns. All other entries are cut into pieces of a row; a slice has one piece in each
// lane.
#include "formats/sliced.h"

#include <array>
#include <numeric>

#include "formats/format.h"
#include "formats/inspected_product.h"
#include "tulle/base/error.h"
#include "tulle/sparse/parts.h"

namespace tulle::topi::layouts {
namespace {

using runtime::NDArray;

enum Structure : uint8_t {
  kColumns,
  kSlotStarts,
  kLengths,
  kRows,
  kSliceStarts,
  kWork,
  kDiagonalStarts,
  kDiagonalColumns,
  kDiagonalMasks
};

constexpr int kMaxLanes = 16;
// A window's padding is about half a slice of such pieces.
constexpr int kLongestPiece = 64;

/// Sorts the entries of one group of adjacent rows into diagonals and the rest.
template <typename Index>
class DiagonalFinder {
 public:
  DiagonalFinder(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
                 int64_t lanes, int64_t least)
      : rows_(pattern.rows), indptr_(indptr), indices_(indices), lanes_(lanes), least_(least) {
    if (least > 0 && pattern.entries() > 0) diagonals_.resize(pattern.columns + lanes);
  }

  /// What is known of the diagonal whose lane 0 has one column.
  struct Diagonal {
    uint16_t mask;
    uint16_t count;
    int32_t slot;
  };

  /// Calls `on_diagonal(lane, entry, diagonal)` or `elsewhere(lane, entry)` for each entry, in
  /// order.
  template <typename OnDiagonal, typename Elsewhere>
  void sort(int64_t first_row, const OnDiagonal& on_diagonal, const Elsewhere& elsewhere) {
    const auto each = [&](const auto& action) {
      for (int lane = 0; lane < lanes_ && first_row + lane < rows_; ++lane) {
        const int64_t end = indptr_[first_row + lane + 1];
        for (int64_t entry = indptr_[first_row + lane]; entry < end; ++entry) action(lane, entry);
      }
    };
    each([&](int lane, int64_t entry) {
      Diagonal& diagonal = diagonal_of(lane, entry);
      diagonal.mask |= 1 << lane;
      ++diagonal.count;
    });
    each([&](int lane, int64_t entry) {
      Diagonal& diagonal = diagonal_of(lane, entry);
      diagonal.count >= least_ ? on_diagonal(lane, entry, diagonal) : elsewhere(lane, entry);
    });
    each([&](int lane, int64_t entry) { diagonal_of(lane, entry) = {}; });
  }

 private:
  Diagonal& diagonal_of(int lane, int64_t entry) {
    return diagonals_[indices_[entry] + lanes_ - lane];
  }

  int64_t rows_;
  const Index* indptr_;
  const Index* indices_;
  int64_t lanes_;
  int64_t least_;
  std::vector<Diagonal> diagonals_;
};

template <typename Index>
class Inspector {
 public:
  Inspector(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
            const Layout& layout)
      : pattern_(pattern),
        indptr_(indptr),
        indices_(indices),
        has_diagonals_(layout.parameters.at("diagonal") > 0),
        lanes_(int64_t{1} << shift_of(layout, "lanes")),
        window_(int64_t{1} << shift_of(layout, "window")),
        panel_shift_(layout.parameters.at("panel") == 0 ? 30 : shift_of(layout, "panel")),
        finder_(pattern, indptr, indices, lanes_, layout.parameters.at("diagonal")) {
    sources_.reserve(pattern.entries() + pattern.entries() / 4);
  }

  Inspection run(const Layout& layout) {
    for (int64_t first = 0; first < pattern_.rows; first += window_) {
      add_window(first);
      expect_small(layout, pattern_,
                   static_cast<double>(sources_.size() + diagonal_sources_.size()));
    }
    const auto slots = static_cast<int64_t>(sources_.size()) / lanes_;
    const auto slices = static_cast<int64_t>(rows_.size()) / lanes_;
    std::vector<NDArray> structure{
        pattern_.columns <= 1 << 16 ? columns<uint16_t>(slots) : columns<int32_t>(slots),
        array_of(slot_starts_),
        array_of(lengths_, {slices, lanes_}),
        array_of(rows_, {slices, lanes_}),
        array_of(slice_starts_),
        array_of(work_)};
    if (has_diagonals_) {
      diagonal_starts_.resize((pattern_.rows + lanes_ - 1) / lanes_ + 1);
      structure.insert(structure.end(), {array_of(diagonal_starts_), array_of(diagonal_columns_),
                                         array_of(diagonal_masks_)});
    }
    // The diagonals' values follow those of the slices.
    const NDArray sources =
        integer_array<int32_t>({slots + static_cast<int64_t>(diagonal_masks_.size()), lanes_});
    std::copy(diagonal_sources_.begin(), diagonal_sources_.end(),
              std::copy(sources_.begin(), sources_.end(), sources.data<int32_t>()));
    return {layout, structure, sources};
  }

 private:
  /// Up to kLongestPiece entries of one row, which are listed in `rest_` from `first` on.
  struct Piece {
    int32_t first;
    uint16_t row;
    uint8_t length;
    uint8_t panel;
  };

  void add_window(int64_t first_row) {
    rest_.clear();
    pieces_.clear();
    const int64_t rows = std::min(window_, pattern_.rows - first_row);
    if (!has_diagonals_) add_whole_rows(first_row, rows);
    for (int64_t row = 0; has_diagonals_ && row < rows; row += lanes_) {
      finder_.sort(
          first_row + row,
          [&](int lane, int64_t entry, auto& diagonal) { add_to_diagonal(lane, entry, diagonal); },
          [&](int lane, int64_t entry) { add_to_piece(row + lane, entry); });
      diagonal_starts_.push_back(static_cast<int32_t>(diagonal_masks_.size()));
    }
    sort_pieces();
    for (size_t first = 0; first < pieces_.size(); first += lanes_) add_slice(first);
    slice_starts_.push_back(static_cast<int32_t>(slot_starts_.size() - 1));
    // In about the cycles that each takes.
    work_.push_back(
        static_cast<int64_t>(sources_.size() + diagonal_sources_.size() / 3 + 2 * rows_.size()) +
        (first_row + window_) / 2);
  }

  template <typename Diagonal>
  void add_to_diagonal(int lane, int64_t entry, Diagonal& diagonal) {
    if ((diagonal.mask & ((1 << lane) - 1)) == 0) {
      diagonal.slot = static_cast<int32_t>(diagonal_masks_.size());
      diagonal_masks_.push_back(diagonal.mask);
      diagonal_columns_.push_back(static_cast<int32_t>(indices_[entry] - lane));
      diagonal_sources_.resize(diagonal_sources_.size() + lanes_, -1);
    }
    diagonal_sources_[diagonal.slot * lanes_ + lane] = static_cast<int32_t>(entry);
  }

  /// As add_to_piece for each entry of these rows, a piece at a time.
  void add_whole_rows(int64_t first_row, int64_t rows) {
    const Index* const base = indices_ + indptr_[first_row];
    rest_.resize(indptr_[first_row + rows] - indptr_[first_row]);
    std::iota(rest_.begin(), rest_.end(), static_cast<int32_t>(indptr_[first_row]));
    for (int64_t row = 0; row < rows; ++row) {
      const Index* const end = indices_ + indptr_[first_row + row + 1];
      for (const Index* first = indices_ + indptr_[first_row + row]; first != end;) {
        const Index panel = *first >> panel_shift_;
        const auto is_in_panel = [&](Index column) { return column >> panel_shift_ == panel; };
        const Index* last = first + std::min<int64_t>(end - first, kLongestPiece);
        if (!is_in_panel(last[-1])) last = std::find_if_not(first, last, is_in_panel);
        pieces_.push_back({static_cast<int32_t>(first - base), static_cast<uint16_t>(row),
                           static_cast<uint8_t>(last - first), static_cast<uint8_t>(panel)});
        first = last;
      }
    }
  }

  void add_to_piece(int64_t row, int64_t entry) {
    const auto panel = static_cast<uint8_t>(indices_[entry] >> panel_shift_);
    if (pieces_.empty() || pieces_.back().row != row || pieces_.back().panel != panel ||
        pieces_.back().length == kLongestPiece)
      pieces_.push_back({static_cast<int32_t>(rest_.size()), static_cast<uint16_t>(row), 0, panel});
    ++pieces_.back().length;
    rest_.push_back(static_cast<int32_t>(entry));
  }

  /// By panel, and then by length: falling and rising in turn, so that neighbours always differ
  /// little.
  void sort_pieces() {
    const auto key = [](const Piece& piece) {
      return piece.panel * kLongestPiece +
             (piece.panel % 2 == 0 ? kLongestPiece - piece.length : piece.length - 1);
    };
    const int64_t panels = std::min<int64_t>((pattern_.columns >> panel_shift_) + 1, 256);
    next_.assign(panels * kLongestPiece + 1, 0);
    for (const Piece& piece : pieces_) ++next_[key(piece) + 1];
    std::partial_sum(next_.begin(), next_.end(), next_.begin());
    sorted_.resize(pieces_.size());
    for (const Piece& piece : pieces_) sorted_[next_[key(piece)]++] = piece;
    pieces_.swap(sorted_);
  }

  /// A lane without a piece adds 0 to the window's first row.
  void add_slice(size_t first) {
    std::array<Piece, kMaxLanes> pieces{};
    std::copy_n(&pieces_[first], std::min<size_t>(lanes_, pieces_.size() - first), pieces.begin());
    int64_t slots = 0;
    for (const Piece& piece : pieces) slots = std::max<int64_t>(slots, piece.length);
    const int64_t lanes = lanes_;
    sources_.resize(sources_.size() + slots * lanes, -1);
    int32_t* const slice = sources_.data() + sources_.size() - slots * lanes;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Piece piece = pieces[lane];
      const int32_t* const entries = rest_.data() + piece.first;
      for (int slot = 0; slot < piece.length; ++slot) slice[slot * lanes + lane] = entries[slot];
      rows_.push_back(piece.row);
      lengths_.push_back(piece.length);
    }
    slot_starts_.push_back(static_cast<int32_t>(sources_.size() / lanes_));
  }

  template <typename Column>
  NDArray columns(int64_t slots) const {
    NDArray array = integer_array<Column>({slots, lanes_});
    auto* const to = array.data<Column>();
    sparse::in_parts(array.size(),
                     [to, from = sources_.data(), indices = indices_](int64_t begin, int64_t end) {
                       // Padding reads the first entry's column, which needs no branch.
                       for (int64_t i = begin; i < end; ++i)
                         to[i] = static_cast<Column>(indices[std::max(from[i], 0)]);
                     });
    return array;
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  bool has_diagonals_;
  int64_t lanes_;
  int64_t window_;
  int panel_shift_;
  DiagonalFinder<Index> finder_;

  // Of the current window.
  std::vector<int32_t> rest_;
  std::vector<Piece> pieces_;
  std::vector<Piece> sorted_;
  std::vector<int32_t> next_;

  std::vector<int32_t> sources_;
  std::vector<int32_t> slot_starts_{0};
  std::vector<uint8_t> lengths_;
  std::vector<uint16_t> rows_;
  std::vector<int32_t> slice_starts_{0};
  std::vector<int64_t> work_{0};
  std::vector<int32_t> diagonal_sources_;
  std::vector<int32_t> diagonal_starts_{0};
  std::vector<int32_t> diagonal_columns_;
  std::vector<uint16_t> diagonal_masks_;
};

Inspection inspect_sliced(const sparse::Pattern& pattern, const Layout& layout) {
  expect_small(layout, pattern, 0);
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return Inspector(pattern, indptr, indices, layout).run(layout);
  });
}

void declare_sliced(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t lanes = inspection.layout.parameters.at("lanes");
  const Expr windows = ceil_div(matrix.rows, inspection.layout.parameters.at("window"));
  const Expr slots = var("slots");
  const Expr slices = var("slices");
  const Expr diagonals = inspection.layout.parameters.at("diagonal") > 0 ? var("diagonals") : 0;
  matrix.values = placeholder({slots + diagonals, lanes}, dtype, "values");
  matrix.structure =
      placeholders_like(inspection, {{"columns", {slots, lanes}},
                                     {"slot_starts", {slices + 1}},
                                     {"lengths", {slices, lanes}},
                                     {"rows", {slices, lanes}},
                                     {"slice_starts", {windows + 1}},
                                     {"work", {windows + 1}},
                                     {"diagonal_starts", {ceil_div(matrix.rows, lanes) + 1}},
                                     {"diagonal_columns", {diagonals}},
                                     {"diagonal_masks", {diagonals}}});
}

/// A stage of [the dense width, `count`, `inner`].
Tensor stage(const ProductOperands& operands, const Expr& count, int64_t inner, const char* name,
             const std::function<Expr(const Expr&, const Expr&, const Expr&)>& value) {
  const std::vector<Axis> axes = make_axes({operands.width(), count, inner}, {"j", "item", "lane"});
  return compute(axes, {value(axes[0], axes[1], axes[2])}, name)[0];
}

/// The items of `read` from one offset to the next. Where no check bounds the offsets, clamps do,
/// so that `read` is computed without a test for each item.
Axis between(const ProductOperands& operands, const Tensor& starts, const Expr& i,
             const Tensor& read, const char* name) {
  if (operands.target.checked) return reduce_axis(starts(i), starts(i + 1), name);
  const Expr& count = read.shape()[1];
  return reduce_axis(min(max(to_index(starts(i)), 0), count), min(to_index(starts(i + 1)), count),
                     name);
}

Expr narrow(const Expr& value) { return cast(DataType::signed_int(32), value); }

Tensor sum_diagonals(const ProductOperands& operands) {
  const std::vector<Tensor>& structure = operands.matrix.structure;
  const Tensor& starts = structure[kDiagonalStarts];
  return stage(
      operands, starts.shape()[0] - 1, operands.parameter("lanes"), "diagonal_sums",
      [&](const Expr& j, const Expr& group, const Expr& lane) {
        const Axis diagonal = reduce_axis(starts(group), starts(group + 1), "diagonal");
        const Expr stored =
            (narrow(structure[kDiagonalMasks](diagonal)) & (narrow(1) << narrow(lane))) != 0;
        const Expr column = to_index(structure[kDiagonalColumns](diagonal)) + lane;
        // Padded values are 0, and so is what they multiply.
        const Expr value = operands.matrix.values(structure[kColumns].shape()[0] + diagonal, lane);
        return sum(cast(operands.sum_type(), value) * select(stored, operands.factor(column, j), 0),
                   {diagonal});
      });
}

Tensor multiply(const ProductOperands& operands) {
  const std::vector<Tensor>& structure = operands.matrix.structure;
  const int64_t lanes = operands.parameter("lanes");
  const int64_t window = operands.parameter("window");
  SlicedProduct parts;
  // A stage of its own, so that every lane loads without waiting for a mask.
  parts.factors = stage(operands, structure[kColumns].shape()[0], lanes, "factors",
                        [&](const Expr& j, const Expr& slot, const Expr& lane) {
                          return operands.factor(structure[kColumns](slot, lane), j);
                        });
  parts.slice_sums = stage(
      operands, structure[kRows].shape()[0], lanes, "slice_sums",
      [&](const Expr& j, const Expr& slice, const Expr& lane) {
        const Axis slot = between(operands, structure[kSlotStarts], slice, parts.factors, "slot");
        const Expr stored = narrow(slot - slot.begin()) < narrow(structure[kLengths](slice, lane));
        return sum(cast(operands.sum_type(), operands.matrix.values(slot, lane)) *
                       select(stored, parts.factors(j, slot, lane), 0),
                   {slot});
      });
  parts.window_sums = stage(operands, structure[kSliceStarts].shape()[0] - 1, window, "window_sums",
                            [&](const Expr& j, const Expr& item, const Expr& row) {
                              const Axis slice = between(operands, structure[kSliceStarts], item,
                                                         parts.slice_sums, "slice");
                              const Axis lane = reduce_axis(0, lanes, "piece");
                              return sum(parts.slice_sums(j, slice, lane), {slice, lane},
                                         to_index(structure[kRows](slice, lane)) % window == row);
                            });
  std::vector<Tensor> stages{parts.factors, parts.slice_sums, parts.window_sums};
  if (operands.parameter("diagonal") > 0)
    parts.diagonal_sums = stages.emplace_back(sum_diagonals(operands));
  parts.work = structure[kWork];
  parts.slots = operands.matrix.values.shape()[0];
  parts.transposed = operands.transposed;
  return operands.result(
      [&](const Expr& row, const Expr& j) {
        const Expr pieces = parts.window_sums(j, row / window, row % window);
        return parts.diagonal_sums.defined()
                   ? pieces + parts.diagonal_sums(j, row / lanes, row % lanes)
                   : pieces;
      },
      InspectedProduct{stages, parts});
}

}  // namespace

double estimate_diagonal_share(const sparse::Pattern& pattern, int64_t lanes, int64_t diagonal) {
  constexpr int64_t kSamples = 64;
  int64_t on = 0;
  int64_t off = 0;
  pattern.visit([&](const auto* indptr, const auto* indices) {
    DiagonalFinder finder(pattern, indptr, indices, lanes, diagonal);
    // An odd step meets every phase of a mesh whose period is a power of two.
    const int64_t step = (std::max<int64_t>(pattern.rows / lanes / kSamples, 4) | 1) * lanes;
    for (int64_t row = 0; row < pattern.rows; row += step)
      finder.sort(row, [&](int, int64_t, auto&) { ++on; }, [&](int, int64_t) { ++off; });
  });
  return on == 0 ? 0 : static_cast<double>(on) / static_cast<double>(on + off);
}

Format sliced() {
  return {"sliced",
          {{"lanes", 8, 2, kMaxLanes},
           {"window", 256, kMaxLanes, 4096},
           {"panel", 0, 0, kMaxSmallEntries},
           {"diagonal", 0, 0, kMaxLanes}},
          inspect_sliced,
          declare_sliced,
          multiply};
}

}  // namespace tulle::topi::layouts
