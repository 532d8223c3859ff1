#include "ops/matrix_product.h"

#include <algorithm>

#include "ops/extended.h"
#include "schedule/tiles.h"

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

/// One loop over all batches stands for the width in the nest of `flat`, the product of rank 2.
class BatchNest final : public LoopNest, public MergingNest {
 public:
  /// `flat` reads `batches`, which has those of the operand side by side.
  BatchNest(const Tensor& flat, const Tensor& batches) : LoopNest({flat, batches}) {}

  /// A library needs the batches stored.
  bool suits(const Target& target) const override {
    for (const Tensor& input : stages()[0].op().inputs()) {
      const std::vector<Tensor> read = input.op().inputs();
      if (input.op().kind() == Operation::Kind::kExtern &&
          std::count(read.begin(), read.end(), stages()[1]) != 0)
        return false;
    }
    return inner(target) != nullptr;
  }

  Tensor place(const Placing& placing) const override {
    if (is_part_of(stages()[1], placing.schedule)) placing.schedule[stages()[1]].compute_inline();
    Stage result = placing.result();
    result.fuse({result.loops().begin(), result.loops().end() - 1});
    const FusedGroup flat{placing.group.result, stages()[0]};
    return inner(placing.target)->place({placing.schedule, flat, placing.target, placing.choices});
  }

 private:
  const LoopNest* inner(const Target& target) const { return nest_of(stages()[0].op(), target); }
};

Tensor batched_sums(const PlannedMatrix& planned, const Tensor& dense, bool transposed) {
  const LaidOutMatrix& matrix = planned.matrix;
  if (dense.rank() <= 2) return product(matrix, dense, transposed, planned.target, planned.choices);
  const int summed = dense.rank() - (transposed ? 1 : 2);
  const Tensor operand = side_by_side(dense, summed);
  const Tensor flat = product(matrix, operand, transposed, planned.target, planned.choices);
  Shape shape = dense.shape();
  shape[summed] = matrix.rows;
  const auto element = [&](const std::vector<Expr>& at) {
    Expr j = 0;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      if (axis != summed) j = j * shape[axis] + at[axis];
    }
    return transposed ? flat(j, at[summed]) : flat(at[summed], j);
  };
  const auto is_empty = [](const Expr& length) { return constant_value(length) == 0; };
  if (!transposed || std::any_of(shape.begin() + 1, shape.end() - 1, is_empty))
    return compute(shape, element, "product");
  return compute(shape, element, with_nest("product", std::make_shared<BatchNest>(flat, operand)));
}

}  // namespace

Tensor matrix_product(const PlannedMatrix& planned, const Tensor& dense, bool transposed,
                      const Scaling& scaling, DataType type, bool extended) {
  const Tensor sums = batched_sums(planned, dense, transposed);
  if (!extended || !sums.dtype().is_inexact()) return scaled_sums(sums, scaling, type);
  Tensor precise = extended_sums(sums, scaling, type, {dense, planned.matrix.values});
  // The result may overwrite its addend only if it reads that itself.
  if (scaling.addend.defined()) return precise;
  // A stage that does not accumulate, so that another extended product reads this one rounded.
  return compute(sums.shape(), [&](const std::vector<Expr>& at) { return precise(at); }, "product");
}

}  // namespace tulle::topi
