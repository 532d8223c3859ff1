#include "formats/format.h"

#include "tulle/base/error.h"

namespace tulle::topi::layouts {

Expr ProductOperands::width() const {
  return dense.rank() == 1 ? 1 : dense.shape()[transposed ? 0 : 1];
}

Expr ProductOperands::factor(const Expr& k, const Expr& j) const {
  return cast(sum_type(), dense.rank() == 1 ? dense(k) : transposed ? dense(j, k) : dense(k, j));
}

Product ProductOperands::by_rows() const {
  Product product{{matrix.values, matrix.structure[0], matrix.structure[1], "product"},
                  dense,
                  transposed,
                  transposed};
  product.choices = choices;
  return product;
}

Tensor ProductOperands::result(const std::function<Expr(const Expr&, const Expr&)>& element,
                               std::any note) const {
  std::vector<Axis> axes = make_axes({matrix.rows, width()}, {"row", "j"});
  const Expr value = element(axes[0], dense.rank() == 1 ? Expr(0) : axes[1]);
  if (dense.rank() == 1) axes.pop_back();
  if (transposed) std::swap(axes[0], axes[1]);
  return compute(axes, {value}, {"product", "product", std::move(note)})[0];
}

int shift_of(const Layout& layout, const char* name) {
  const int64_t value = layout.parameters.at(name);
  int shift = 0;
  while (int64_t{1} << shift < value) ++shift;
  if (int64_t{1} << shift != value) {
    throw ValueError("the parameter ", name, " of the format ", layout.format,
                     " must be a power of two, but is ", value);
  }
  return shift;
}

void expect_small(const Layout& layout, const sparse::Pattern& pattern, double elements) {
  if (pattern.entries() > kMaxSmallEntries || pattern.columns > kMaxSmallEntries ||
      elements > 2.0 * kMaxSmallEntries) {
    throw ValueError(
        "a matrix of ", pattern.rows, " by ", pattern.columns, " with ", pattern.entries(),
        " entries is too large for the 32-bit offsets of the format ", layout.format, "; use csr");
  }
}

std::vector<Tensor> placeholders_like(const Inspection& inspection,
                                      const std::vector<std::pair<const char*, Shape>>& arrays) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < std::min(arrays.size(), inspection.structure.size()); ++i)
    tensors.push_back(
        placeholder(arrays[i].second, inspection.structure[i].dtype(), arrays[i].first));
  return tensors;
}

}  // namespace tulle::topi::layouts
