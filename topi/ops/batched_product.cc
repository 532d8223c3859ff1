#include "batched_product.h"

#include <algorithm>

#include "product.h"
#include "schedule/cpu/schedules.h"
#include "schedule/cuda/schedules.h"

namespace tulle::topi {
namespace {

constexpr const char* kTag = "batched_product";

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

/// Whether one loop over all batches can stand for the width in the schedule of `flat`. A division
/// by a variable would hide from it which sums a tile needs.
bool joins_batches(const Tensor& flat, const Shape& shape, const Target& target) {
  const auto is_fixed = [](const Expr& length) { return constant_value(length) > 0; };
  const bool has_schedule =
      as_product(flat.op()) != nullptr ||
      (layouts::as_inspected_product(flat.op()) != nullptr && !target.is_cuda());
  return has_schedule && std::all_of(shape.begin() + 1, shape.end() - 1, is_fixed);
}

void schedule_batches(Schedule& schedule, const FusedGroup& group, const Target& target) {
  const std::vector<Tensor>& stages = as_anchor(group.product.op())->stages;
  schedule[stages[1]].compute_inline();
  if (group.product != group.result) schedule[group.product].compute_inline();
  std::vector<Axis> batches = schedule[group.result].loops();
  batches.pop_back();
  schedule[group.result].fuse(batches);
  const FusedGroup flat{group.result, stages[0]};
  (target.is_cuda() ? cuda::schedule_product : cpu::schedule_product)(schedule, flat, target, {});
}

}  // namespace

Tensor batched_product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
                       const Target& target, const Choices& choices) {
  if (dense.rank() <= 2) return product(matrix, dense, transposed, target, choices);
  const int summed = dense.rank() - (transposed ? 1 : 2);
  const Tensor operand = side_by_side(dense, summed);
  const Tensor flat = product(matrix, operand, transposed, target, choices);
  Shape shape = dense.shape();
  shape[summed] = matrix.rows;
  const auto element = [&](const std::vector<Expr>& at) {
    Expr j = 0;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      if (axis != summed) j = j * shape[axis] + at[axis];
    }
    return transposed ? flat(j, at[summed]) : flat(at[summed], j);
  };
  if (!transposed || !joins_batches(flat, shape, target)) return compute(shape, element, "product");
  return compute(shape, element, {"product", kTag, Anchor{{flat, operand}, schedule_batches}});
}

Tensor without_batches(const Tensor& product) {
  const Anchor* anchor = as_anchor(product.op());
  return anchor != nullptr && product.op().label().tag == kTag ? anchor->stages[0] : product;
}

Tensor operand_with_batches(const Tensor& product, const Tensor& dense) {
  return without_batches(product) == product ? dense : dense.op().inputs()[0];
}

}  // namespace tulle::topi
