// The products of a sparse matrix with a dense one.
#include "expect.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi {
namespace {

/// The product, plus `bias` along `bias_axis` of the result, rounded once.
Tensor define(const std::string& name, const SparseOperand& matrix, Fold product,
              const Target& target, const std::optional<Tensor>& bias = {}, int bias_axis = 0) {
  DataType type = product_type(matrix.dtype(), product.dense.dtype());
  product.name = name;
  Tensor sums = matrix.fold(product, {target});
  if (bias) {
    expect_rank(name, "the bias", *bias, 1);
    expect_equal(
        name, "the length of the bias", bias->shape()[0],
        bias_axis == 0 ? "the number of the result's rows" : "the number of the result's columns",
        sums.shape()[bias_axis]);
    type = (constant(type, 1) + constant(bias->dtype(), 1)).type();
  } else if (type == sums.dtype()) {
    return sums;
  }
  return compute(
      sums.shape(),
      [&](const std::vector<Expr>& at) {
        return cast(type, bias ? sums(at) + (*bias)(at[bias_axis]) : sums(at));
      },
      name + (bias ? ".biased" : ".rounded"));
}

/// `matrix`, with as many columns as the dense operand gives it.
SparseOperand fitted(const std::string& user, const CompressedRows& matrix, const Expr& columns) {
  if (constant_value(columns % matrix.block_width()).value_or(0) != 0) {
    throw ValueError(user, ": blocks are ", matrix.block_width(),
                     " wide, which does not divide the dense operand's length ", columns);
  }
  return {matrix, matrix.block_rows() * matrix.block_height(), columns};
}

}  // namespace

Tensor sparse_dense(const Tensor& dense, const CompressedRows& sparse, bool sparse_lhs,
                    const Target& target) {
  expect_rank("sparse_dense", "the dense operand", dense, 2);
  return define("sparse_dense", fitted("sparse_dense", sparse, dense.shape()[1]),
                {dense, true, !sparse_lhs}, target);
}

Tensor spmm(const CompressedRows& sparse, const Tensor& dense, const Target& target) {
  if (dense.rank() != 1 && dense.rank() != 2)
    throw ValueError("spmm: the dense operand must have rank 1 or 2, but has rank ", dense.rank());
  return define("spmm", fitted("spmm", sparse, dense.shape()[0]), {dense}, target);
}

Tensor csrmm(const SparseOperand& a, const Tensor& b, const std::optional<Tensor>& row_bias,
             const Target& target) {
  expect_rank("csrmm", "the dense operand", b, 2);
  return define("csrmm", a, {b}, target, row_bias, 0);
}

Tensor csrmv(const SparseOperand& a, const Tensor& x, const std::optional<Tensor>& row_bias,
             const Target& target) {
  expect_rank("csrmv", "x", x, 2);
  expect_equal("csrmv", "the number of the columns of x", x.shape()[1], "that of a vector", 1);
  return define("csrmv", a, {x}, target, row_bias, 0);
}

Tensor dense(const Tensor& data, const SparseOperand& weight, const std::optional<Tensor>& bias,
             const Target& target) {
  return define("dense", weight, {data, true, true}, target, bias, 1);
}

Tensor dense(const SparseOperand& data, const Tensor& weight, const std::optional<Tensor>& bias,
             const Target& target) {
  return define("dense", data, {weight, true, false}, target, bias, 1);
}

}  // namespace tulle::topi
