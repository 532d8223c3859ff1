#include "batched_product.h"

namespace tulle::topi {
namespace {

/// `dense` with all axes but `summed` as one, which comes first if `summed` is the last.
Tensor side_by_side(const Tensor& dense, int summed) {
  const Shape& shape = dense.shape();
  const int wide = summed == dense.rank() - 1 ? 0 : 1;
  Shape flat{shape[summed], shape[summed]};
  flat[wide] = 1;
  for (int axis = 0; axis < dense.rank(); ++axis) {
    if (axis != summed) flat[wide] = flat[wide] * shape[axis];
  }
  const auto element = [&](const std::vector<Expr>& at) {
    std::vector<Expr> from(shape.size(), at[1 - wide]);
    Expr rest = at[wide];
    for (int axis = dense.rank() - 1; axis > 0; --axis) {
      if (axis == summed) continue;
      from[axis] = rest % shape[axis];
      rest = rest / shape[axis];
    }
    from[0] = rest;
    return dense(from);
  };
  return compute(flat, element, "batches");
}

}  // namespace

Tensor batched_product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
                       const Target& target, const Choices& choices) {
  if (dense.rank() <= 2) return product(matrix, dense, transposed, target, choices);
  const int summed = dense.rank() - (transposed ? 1 : 2);
  const Tensor flat = product(matrix, side_by_side(dense, summed), transposed, target, choices);
  Shape shape = dense.shape();
  shape[summed] = matrix.rows;
  const auto element = [&](const std::vector<Expr>& at) {
    Expr j = 0;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      if (axis != summed) j = j * shape[axis] + at[axis];
    }
    return transposed ? flat(j, at[summed]) : flat(at[summed], j);
  };
  return compute(shape, element, "product");
}

}  // namespace tulle::topi
