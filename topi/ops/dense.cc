#include "tulle/topi/dense.h"

#include "expect.h"
#include "ops/matrix_views.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

constexpr int64_t kShortDepth = 4096;

/// The leading axes of an operand of matmul.
Shape batch_of(const Tensor& operand) {
  return {operand.shape().begin(), operand.shape().end() - std::min(operand.rank(), 2)};
}

/// The elements of an operand of matmul, as `type`. A vector runs along the depth.
MatrixElement elements_of(const Tensor& operand, DataType type, bool on_left) {
  return [=](Values batch, const Expr& row, const Expr& column) {
    std::vector<Expr> at = broadcast_subscripts(batch_of(operand), batch);
    if (operand.rank() > 1 || !on_left) at.push_back(row);
    if (operand.rank() > 1 || on_left) at.push_back(column);
    return cast(type, element_in_place(operand, at));
  };
}

/// With one row or one column nothing is read twice, so this is a sum like any other, which can
/// join a row pipeline. `shape` lacks the axis of an operand that is a vector.
Tensor plain_sums(const Contraction& product, const Shape& shape, bool has_rows, bool has_columns,
                  const std::string& name) {
  // Between matrices, a sum is as wide as in a tile, unless a tile would take it in pieces.
  const bool is_short =
      has_rows && has_columns && typical_value(product.depth).value_or(INT64_MAX) <= kShortDepth;
  const auto element = [&](Values at) {
    const std::vector<Expr> batch(at.begin(), at.end() - int{has_rows} - int{has_columns});
    const Axis k = reduce_axis(0, product.depth, "k");
    const Expr left = product.left(batch, has_rows ? at[batch.size()] : 0, k);
    const Expr right = product.right(batch, k, has_columns ? at.back() : 0);
    const DataType type = working_type(left.type());
    return sum(cast(is_short ? type : total_type(type), cast(type, left) * cast(type, right)), {k});
  };
  return compute(shape, element, name);
}

/// a · b with operands of `type`, not yet rounded to it.
Tensor sums(const Tensor& a, const Tensor& b, DataType type, const std::string& name) {
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const Contraction product{broadcast_shape({batch_of(a), batch_of(b)}, name),
                            has_rows ? a.shape()[a.rank() - 2] : 1,
                            has_columns ? b.shape().back() : 1,
                            a.shape().back(),
                            elements_of(a, type, true),
                            elements_of(b, type, false)};
  const bool is_in_panels = has_rows && has_columns && operand_of(b).panel > 0;
  if (is_in_panels || (!is_one(product.rows) && !is_one(product.columns)))
    return contract(product, name + ".sums");
  Shape shape = product.batch;
  if (has_rows) shape.push_back(product.rows);
  if (has_columns) shape.push_back(product.columns);
  return plain_sums(product, shape, has_rows, has_columns, name + ".sums");
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0 ||
      !provably_equal(a.shape().back(), b.shape()[std::max(b.rank() - 2, 0)])) {
    throw ValueError("matmul: the shapes ", shape_text(a.shape()), " and ", shape_text(b.shape()),
                     " do not match: the columns of a must be as many as the rows of b");
  }
  const DataType type = common_type(a.dtype(), b.dtype());
  const Tensor wide = sums(a, b, type, "matmul");
  if (wide.dtype() == type) return wide;
  return map_elements({wide}, [&](Values x) { return cast(type, x[0]); }, "matmul");
}

Tensor dense(const Tensor& data, const Tensor& weight, const std::optional<Tensor>& bias,
             std::optional<DataType> out_type) {
  expect_rank("dense", "data", data, 2);
  expect_rank("dense", "weight", weight, 2);
  expect_same("dense", "the number of data's columns", data.shape()[1], "that of weight's",
              weight.shape()[1]);
  const DataType type = out_type.value_or(common_type(data.dtype(), weight.dtype()));
  const Tensor wide = sums(data, transpose(weight), type, "dense");
  if (!bias) return wide.dtype() == type ? wide : cast_elements(wide, type);
  expect_rank("dense", "bias", *bias, 1);
  expect_same("dense", "the length of bias", bias->shape()[0], "the number of weight's rows",
              weight.shape()[0]);
  const DataType biased = out_type.value_or(common_type(type, bias->dtype()));
  return map_elements({wide, *bias}, [&](Values x) { return cast(biased, x[0] + x[1]); }, "dense");
}

}  // namespace tulle::topi
