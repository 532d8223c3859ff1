// Panelled CSR with mask tiles; see docs/internals/formats.md.
//
// Columns are cut into panels, and rows into groups of `height`. Within one group and panel, a
// column's mask says which of the rows have an entry in it. A run lists the columns of one mask.
#include "formats/format.h"
#include "formats/inspected_product.h"
#include "schedule/choices.h"
#include "tulle/base/error.h"

namespace tulle::topi::layouts {
namespace {

using runtime::NDArray;

enum Structure : uint8_t { kColumns, kStarts, kValueOrigins, kWork };

constexpr int kMaxHeight = 4;

/// Of a mask of at most kMaxHeight bits.
int count_rows(int64_t mask) { return static_cast<int>(0x4332322132212110 >> (4 * mask) & 15); }

template <typename Index>
class Inspector {
 public:
  Inspector(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
            const Layout& layout)
      : pattern_(pattern),
        indptr_(indptr),
        indices_(indices),
        height_(layout.parameters.at("height")),
        shift_(shift_of(layout, "panel")),
        groups_((pattern.rows + height_ - 1) / height_),
        kinds_((1 << height_) - 1) {
    const int64_t panels = (pattern.columns >> shift_) + (offset_in_panel(pattern.columns) != 0);
    expect_small(layout, pattern,
                 static_cast<double>(panels) * static_cast<double>(groups_ * kinds_));
    starts_.resize(panels * groups_ * kinds_ + 1);
    if (groups_ > 0) masks_.resize(pattern.columns);
  }

  Inspection run(const Layout& layout) {
    for_each_entry([&](int64_t run, int64_t /*entry*/, int /*mask*/, int rank) {
      starts_[run + 1] += rank == 0 ? 1 : 0;
    });
    // Value `rank` of position p is at origin + p · (rows in the mask) + rank.
    std::vector<int32_t> origins(starts_.size() - 1);
    int32_t values = 0;
    for (size_t run = 0, mask = 1; run < origins.size();
         ++run, mask = mask == static_cast<size_t>(kinds_) ? 1 : mask + 1) {
      const int rows = count_rows(static_cast<int64_t>(mask));
      origins[run] = values - starts_[run] * rows;
      values += starts_[run + 1] * rows;
      starts_[run + 1] += starts_[run];
    }

    const NDArray starts = array_of(starts_);
    const NDArray columns = integer_array<uint16_t>({starts_.back()});
    const NDArray sources = integer_array<int32_t>({values});
    std::vector<int32_t> positions(masks_.size());
    auto* const offsets = columns.data<uint16_t>();
    auto* const entries = sources.data<int32_t>();
    for_each_entry([&](int64_t run, int64_t entry, int mask, int rank) {
      // A column's first entry takes a position. This is arithmetic, as a branch would be a
      // toss-up.
      int32_t& position = positions[indices_[entry]];
      const int32_t is_first = rank == 0 ? 1 : 0;
      position += (starts_[run] - position) & -is_first;
      starts_[run] += is_first;
      offsets[position] = static_cast<uint16_t>(offset_in_panel(indices_[entry]));
      entries[origins[run] + position * count_rows(mask) + rank] = static_cast<int32_t>(entry);
    });
    return {layout, {columns, starts, array_of(origins), work()}, sources};
  }

 private:
  int64_t offset_in_panel(int64_t column) const { return column & ((1 << shift_) - 1); }
  int64_t start_of(int64_t row) const { return indptr_[std::min(row, pattern_.rows)]; }

  /// Calls `visit(run, entry, mask, rank)`, where `rank` entries of the group lie above this one.
  template <typename Visit>
  void for_each_entry(const Visit& visit) {
    for (int64_t group = 0; group < groups_; ++group) {
      const auto each = [&](const auto& action) {
        for (int line = 0; line < height_; ++line) {
          const int64_t row = group * height_ + line;
          for (int64_t entry = start_of(row), end = start_of(row + 1); entry < end; ++entry)
            action(line, entry, masks_[indices_[entry]]);
        }
      };
      each([](int line, int64_t /*entry*/, uint16_t& mask) { mask |= 1 << line; });
      each([&](int line, int64_t entry, int mask) {
        const int64_t panel = indices_[entry] >> shift_;
        visit((panel * groups_ + group) * kinds_ + mask - 1, entry, mask,
              count_rows(mask & ((1 << line) - 1)));
      });
      each([](int /*line*/, int64_t /*entry*/, uint16_t& mask) { mask = 0; });
    }
  }

  /// A row costs as much as a few entries, since even an empty one is cleared, added and stored.
  NDArray work() const {
    std::vector<int64_t> before(groups_ + 1);
    for (int64_t group = 0; group <= groups_; ++group)
      before[group] = start_of(group * height_) + 8 * group * height_;
    return array_of(before);
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  int64_t height_;
  int shift_;
  int64_t groups_;
  int64_t kinds_;
  std::vector<int32_t> starts_;
  std::vector<uint16_t> masks_;
};

Inspection inspect_panels(const sparse::Pattern& pattern, const Layout& layout) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return Inspector(pattern, indptr, indices, layout).run(layout);
  });
}

void declare_panels(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t height = inspection.layout.parameters.at("height");
  const Expr groups = ceil_div(matrix.rows, height);
  const Expr runs = ceil_div(matrix.columns, inspection.layout.parameters.at("panel")) * groups *
                    ((1 << height) - 1);
  matrix.values = placeholder({var("entries")}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"columns", {var("positions")}},
                                                    {"starts", {runs + 1}},
                                                    {"value_origins", {runs}},
                                                    {"work", {groups + 1}}});
}

/// A repeated row transposes as fast as any other. But along a row a mask is what costs nothing,
/// where the processor has masks, and a computed operand may come in tiles that lie that way.
bool masks_padding(const ProductOperands& operands) {
  return !operands.transposed || (operands.dense.op().kind() == Operation::Kind::kCompute &&
                                  operands.target.vector_bytes >= 32);
}

/// The dense operand in whole tiles. What lies beyond its width is summed, but never stored.
Tensor pack(const ProductOperands& operands, int64_t tile) {
  const Expr width = operands.width();
  const std::vector<Axis> axes =
      make_axes({ceil_div(width, tile), operands.matrix.columns, tile}, {"tile", "k", "j"});
  const Expr column = axes[0] * tile + axes[2];
  const Expr value = masks_padding(operands)
                         ? select(column < width, operands.factor(axes[1], column), 0)
                         : operands.factor(axes[1], min(column, width - 1));
  return compute(axes, {value}, "packed")[0];
}

Tensor sum_panels(const ProductOperands& operands, const Tensor& packed) {
  const std::vector<Tensor>& structure = operands.matrix.structure;
  const int64_t height = operands.parameter("height");
  const int64_t panel = operands.parameter("panel");
  const int64_t kinds = (1 << height) - 1;
  const Expr groups = ceil_div(operands.matrix.rows, height);
  const std::vector<Axis> axes =
      make_axes({packed.shape()[0], ceil_div(operands.matrix.columns, panel), groups, height,
                 packed.shape()[2]},
                {"tile", "panel", "group", "line", "j"});
  const Axis& line = axes[3];

  const Axis mask = reduce_axis(1, kinds + 1, "mask");
  Expr rows = 0;
  Expr rank = 0;
  for (int bit = 0; bit < height; ++bit) {
    const Expr present = mask / (1 << bit) % 2;
    rows = rows + present;
    rank = rank + select(bit < line, present, 0);
  }
  const Expr run = (axes[1] * groups + axes[2]) * kinds + mask - 1;
  const Axis position =
      reduce_axis(structure[kStarts](run), structure[kStarts](run + 1), "position");
  const Expr value =
      operands.matrix.values(to_index(structure[kValueOrigins](run)) + position * rows + rank);
  // The remainder changes nothing, but tells bounds inference which panel is read.
  const Expr k = axes[1] * panel + to_index(structure[kColumns](position)) % panel;
  return compute(axes,
                 {sum(cast(packed.dtype(), value) * packed(axes[0], k, axes[4]), {mask, position},
                      (mask >> line) % 2 == 1)},
                 "panel_sums")[0];
}

Tensor multiply(const ProductOperands& operands) {
  const int64_t height = operands.parameter("height");
  const int64_t tile = choice(operands.choices, "vectors", height == 1 ? 4 : 2, 1, 16) *
                       operands.target.vector_lanes(operands.sum_type());
  PanelProduct parts{pack(operands, tile)};
  parts.panel_sums = sum_panels(operands, parts.packed);
  const Shape& shape = parts.panel_sums.shape();
  const Axis panel = reduce_axis(0, shape[1], "panel");
  const std::vector<Axis> axes =
      make_axes({shape[0], shape[2], height, tile}, {"tile", "group", "line", "j"});
  parts.sums = compute(
      axes, {sum(parts.panel_sums(axes[0], panel, axes[1], axes[2], axes[3]), {panel})}, "sums")[0];
  parts.work = operands.matrix.structure[kWork];
  parts.entries = operands.matrix.values.shape()[0];
  parts.transposed = operands.transposed;
  parts.choices = operands.choices;
  parts.dense = operands.dense;
  parts.rows = operands.matrix.rows;
  parts.width = operands.width();
  parts.packs_in_place = masks_padding(operands) || constant_value(parts.width % tile) == 0;
  return operands.result(
      [&](const Expr& row, const Expr& j) {
        return parts.sums(j / tile, row / height, row % height, j % tile);
      },
      InspectedProduct{{parts.packed, parts.panel_sums, parts.sums}, parts});
}

}  // namespace

Format panels() {
  return {"panels",
          {{"height", 1, 1, kMaxHeight}, {"panel", 256, 1, 1 << 16}},
          inspect_panels,
          declare_panels,
          multiply};
}

}  // namespace tulle::topi::layouts
