#include "formats/bsr/bsr.h"

#include "formats/csr/csr.h"
#include "formats/csr/plans.h"

namespace tulle::topi::formats {
namespace {

constexpr int64_t kMaxSide = 256;

/// Merges the rows of one block row, which needs no memory by the column.
template <typename Index>
class BlockWalk {
 public:
  BlockWalk(const sparse::Pattern& pattern, int64_t height, int64_t width)
      : indptr_(pattern.indptr.data<const Index>()),
        indices_(pattern.indices.data<const Index>()),
        rows_(pattern.rows),
        height_(height),
        width_(width),
        cursors_(height) {}

  /// Calls `on_block(block column)` for each block in order, and after each
  /// `on_entry(slot in the block, position)` for its entries.
  template <typename OnBlock, typename OnEntry>
  void over(int64_t block_row, const OnBlock& on_block, const OnEntry& on_entry) {
    constexpr int64_t kNone = INT64_MAX;
    const Index* offsets = indptr_ + block_row * height_;
    const int64_t count = std::min(height_, rows_ - block_row * height_);
    int64_t next = kNone;
    for (int64_t row = 0; row < count; ++row) {
      cursors_[row] = offsets[row];
      if (offsets[row] < offsets[row + 1]) next = std::min<int64_t>(next, indices_[offsets[row]]);
    }
    while (next != kNone) {
      const int64_t block_column = next / width_;
      const int64_t first = block_column * width_;
      on_block(block_column);
      next = kNone;
      for (int64_t row = 0; row < count; ++row) {
        const int64_t end = offsets[row + 1];
        int64_t at = cursors_[row];
        for (; at < end && indices_[at] - first < width_; ++at)
          on_entry(row * width_ + (indices_[at] - first), at);
        if (at < end) next = std::min<int64_t>(next, indices_[at]);
        cursors_[row] = at;
      }
    }
  }

 private:
  const Index* indptr_;
  const Index* indices_;
  int64_t rows_;
  int64_t height_;
  int64_t width_;
  std::vector<int64_t> cursors_;
};

template <typename Index>
Inspection inspect_blocks(const sparse::Pattern& pattern, Layout layout) {
  const int64_t height = layout.parameters.at("height");
  const int64_t width = layout.parameters.at("width");
  const int64_t block_rows = (pattern.rows + height - 1) / height;
  BlockWalk<Index> walk(pattern, height, width);

  const runtime::NDArray indptr = integer_array<Index>({block_rows + 1});
  auto* const offsets = indptr.data<Index>();
  Index blocks = offsets[0] = 0;
  for (int64_t row = 0; row < block_rows; ++row) {
    walk.over(row, [&](int64_t) { ++blocks; }, [](int64_t, int64_t) {});
    offsets[row + 1] = blocks;
  }

  const runtime::NDArray indices = integer_array<Index>({blocks});
  const runtime::NDArray sources = integer_array<Index>({blocks, height, width});
  auto* const coordinates = indices.data<Index>();
  auto* const slots = sources.data<Index>();
  std::fill_n(slots, sources.size(), -1);
  int64_t block = -1;
  for (int64_t row = 0; row < block_rows; ++row) {
    walk.over(
        row, [&](int64_t column) { coordinates[++block] = static_cast<Index>(column); },
        [&](int64_t slot, int64_t position) {
          slots[block * height * width + slot] = static_cast<Index>(position);
        });
  }

  int64_t& masked = layout.parameters.at("masked");
  if (sources.size() != pattern.entries()) masked = 1;
  if (masked == 0) return {layout, {indices, indptr}, sources};
  const runtime::NDArray mask = integer_array<uint8_t>({blocks, height, width});
  std::transform(slots, slots + sources.size(), mask.data<uint8_t>(),
                 [](Index source) { return source >= 0; });
  return {layout, {indices, indptr, mask}, sources};
}

Inspection inspect_bsr(const sparse::Pattern& pattern, const Layout& layout) {
  return pattern.indices.dtype().bits == 32 ? inspect_blocks<int32_t>(pattern, layout)
                                            : inspect_blocks<int64_t>(pattern, layout);
}

void declare_bsr(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Choices& parameters = inspection.layout.parameters;
  const DataType index = inspection.structure[0].dtype();
  const Expr blocks = var("blocks");
  const Shape slots{blocks, parameters.at("height"), parameters.at("width")};
  matrix.values = placeholder(slots, dtype, "values");
  matrix.structure = {placeholder({blocks}, index, "indices"),
                      placeholder({ceil_div(matrix.rows, slots[1]) + 1}, index, "indptr")};
  if (parameters.at("masked") != 0)
    matrix.structure.push_back(placeholder(slots, DataType::unsigned_int(8), "mask"));
}

Tensor fold_blocks(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  Rows rows{{matrix.values, matrix.structure[0], matrix.structure[1], folding.name}};
  rows.count = matrix.rows;
  if (folding.parameter("masked") != 0) rows.mask = matrix.structure[2];
  return fold_rows(folding, rows);
}

std::optional<Plan> claim_blocks(const Survey& survey) {
  return gpu_rows::has_giant_row(survey) ? std::nullopt : plan_of_blocks(survey);
}

std::vector<Plan> rivals_in_blocks(const Survey& survey, const Plan& /*first*/) {
  const std::optional<Plan> plan = plan_of_blocks(survey);
  return plan ? std::vector{*plan} : std::vector<Plan>();
}

}  // namespace

Format bsr() {
  return {
      "bsr",           {{"height", 4, 1, kMaxSide}, {"width", 4, 1, kMaxSide}, {"masked", 0, 0, 1}},
      inspect_bsr,     declare_bsr,
      fold_blocks,     claim_blocks,
      rivals_in_blocks};
}

}  // namespace tulle::topi::formats
