// CSR with the longest rows first, so that neighbours take equally long and none starts late.
#include "formats/sorted.h"

#include <limits>
#include <numeric>

#include "formats/format.h"
#include "ops/product.h"
#include "tulle/base/error.h"

namespace tulle::topi::layouts {
namespace {

/// Each row's place when the highest keys come first. Equal rows keep their order.
template <typename Index>
void rank_rows(const Index* indptr, int64_t rows, const std::function<int64_t(int64_t)>& key,
               Index* places) {
  Index highest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    places[row] = static_cast<Index>(key(indptr[row + 1] - indptr[row]));
    highest = std::max(highest, places[row]);
  }
  std::vector<Index> next(static_cast<size_t>(highest) + 1);
  for (int64_t row = 0; row < rows; ++row) ++next[places[row]];
  std::exclusive_scan(next.rbegin(), next.rend(), next.rbegin(), Index{0});
  for (int64_t row = 0; row < rows; ++row) places[row] = next[places[row]]++;
}

template <typename Index>
Inspection sort_arrays(const sparse::Pattern& pattern, const Layout& layout,
                       const std::function<int64_t(int64_t)>& key, const Index* indptr,
                       const Index* indices) {
  if (pattern.rows > std::numeric_limits<Index>::max())
    throw ValueError("the format ", layout.format, " needs int64 indices for ", pattern.rows,
                     " rows");
  Inspection sorted{
      layout,
      {integer_array<Index>({pattern.entries()}), integer_array<Index>({pattern.rows + 1}),
       integer_array<Index>({pattern.rows})},
      integer_array<Index>({pattern.entries()})};
  auto* const coordinates = sorted.structure[0].data<Index>();
  auto* const offsets = sorted.structure[1].data<Index>();
  auto* const places = sorted.structure[2].data<Index>();
  auto* const sources = sorted.sources->data<Index>();
  rank_rows(indptr, pattern.rows, key, places);
  offsets[0] = 0;
  for (int64_t row = 0; row < pattern.rows; ++row)
    offsets[places[row] + 1] = indptr[row + 1] - indptr[row];
  std::partial_sum(offsets, offsets + pattern.rows + 1, offsets);
  for (int64_t row = 0; row < pattern.rows; ++row) {
    const Index* const place = offsets + places[row];
    std::copy(indices + indptr[row], indices + indptr[row + 1], coordinates + place[0]);
    std::iota(sources + place[0], sources + place[1], indptr[row]);
  }
  return sorted;
}

Inspection inspect_sorted(const sparse::Pattern& pattern, const Layout& layout) {
  return sort_rows(pattern, layout, [](int64_t length) { return length; });
}

void declare_sorted(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const DataType index = inspection.structure[0].dtype();
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure = {placeholder({entries}, index, "indices"),
                      placeholder({matrix.rows + 1}, index, "indptr"),
                      placeholder({matrix.rows}, index, "places")};
}

/// A second pass puts the rows back, and an epilogue fuses into that.
Tensor sorted_product(const ProductOperands& operands) {
  const LaidOutMatrix& matrix = operands.matrix;
  const bool transposed = operands.transposed;
  const Tensor sums = generated_sums(operands.by_rows(), "sorted");
  return compute(
      sums.shape(),
      [&](std::vector<Expr> at) {
        Expr& row = at[transposed ? 1 : 0];
        row = to_index(matrix.structure[2](row));
        return sums(at);
      },
      "product");
}

}  // namespace

Inspection sort_rows(const sparse::Pattern& pattern, const Layout& layout,
                     const std::function<int64_t(int64_t)>& key) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return sort_arrays(pattern, layout, key, indptr, indices);
  });
}

Format sorted() { return {"sorted", {}, inspect_sorted, declare_sorted, sorted_product}; }

}  // namespace tulle::topi::layouts
