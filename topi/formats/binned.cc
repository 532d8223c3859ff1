// CSR in three bins of rows: giant, medium and short ones. Each bin has a loop nest of its own.
#include <array>

#include "formats/format.h"
#include "formats/sorted.h"

namespace tulle::topi::layouts {
namespace {

/// The first structure arrays are the offsets of each bin's rows, in this order.
enum Structure : uint8_t { kGiant, kMedium, kShort, kIndices, kPlaces };

template <typename Index>
std::vector<runtime::NDArray> offsets_of_bins(const Index* offsets, int64_t rows,
                                              const std::function<Structure(int64_t)>& bin_of) {
  std::vector<runtime::NDArray> bins;
  int64_t row = 0;
  for (const Structure bin : {kGiant, kMedium, kShort}) {
    const int64_t first = row;
    while (row < rows && bin_of(offsets[row + 1] - offsets[row]) == bin) ++row;
    bins.push_back(array_of(std::vector<Index>(offsets + first, offsets + row + 1)));
  }
  return bins;
}

Inspection inspect_binned(const sparse::Pattern& pattern, const Layout& layout) {
  const int64_t longest_short = layout.parameters.at("short");
  const int64_t longest_medium = layout.parameters.at("medium");
  const auto bin_of = [&](int64_t length) {
    return length <= longest_short ? kShort : length <= longest_medium ? kMedium : kGiant;
  };
  const Inspection sorted =
      sort_rows(pattern, layout, [&](int64_t length) { return kShort - bin_of(length); });
  const runtime::NDArray& offsets = sorted.structure[1];
  std::vector<runtime::NDArray> structure =
      offsets.dtype().bits == 32 ? offsets_of_bins(offsets.data<int32_t>(), pattern.rows, bin_of)
                                 : offsets_of_bins(offsets.data<int64_t>(), pattern.rows, bin_of);
  structure.insert(structure.end(), {sorted.structure[0], sorted.structure[2]});
  return {layout, structure, sorted.sources};
}

void declare_binned(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"giant_indptr", {var("giant_rows") + 1}},
                                                    {"medium_indptr", {var("medium_rows") + 1}},
                                                    {"short_indptr", {var("short_rows") + 1}},
                                                    {"indices", {entries}},
                                                    {"places", {matrix.rows}}});
}

Tensor bin_sums(const ProductOperands& operands, Structure bin, const char* name) {
  const LaidOutMatrix& matrix = operands.matrix;
  Product product{{matrix.values, matrix.structure[kIndices], matrix.structure[bin], "product"},
                  operands.dense,
                  operands.transposed,
                  operands.transposed};
  product.choices = operands.choices;
  product.segmented = bin == kGiant;
  if (bin != kGiant) product.choices["segment"] = 0;
  if (bin == kShort) product.choices["ways"] = 1;
  return generated_sums(product, name);
}

/// A last pass puts the rows back, and an epilogue fuses into that.
Tensor binned_product(const ProductOperands& operands) {
  const std::array bins{bin_sums(operands, kGiant, "giant"), bin_sums(operands, kMedium, "medium"),
                        bin_sums(operands, kShort, "short")};
  const int axis = operands.transposed ? 1 : 0;
  const Expr medium_start = bins[kGiant].shape()[axis];
  const Expr short_start = medium_start + bins[kMedium].shape()[axis];
  Shape shape = bins[kShort].shape();
  shape[axis] = operands.matrix.rows;
  const auto element = [&](std::vector<Expr> at) {
    const Expr place = to_index(operands.matrix.structure[kPlaces](at[axis]));
    const auto in = [&](Structure bin, const Expr& start) {
      at[axis] = place - start;
      return bins[bin](at);
    };
    return select(place < medium_start, in(kGiant, 0),
                  select(place < short_start, in(kMedium, medium_start), in(kShort, short_start)));
  };
  return compute(shape, element, "product");
}

}  // namespace

Format binned() {
  return {"binned",
          {{"short", 8, 0, kMaxSmallEntries}, {"medium", 1024, 0, kMaxSmallEntries}},
          inspect_binned,
          declare_binned,
          binned_product};
}

}  // namespace tulle::topi::layouts
