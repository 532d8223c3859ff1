// The products of a sparse matrix with a dense one.
#include "cusparse_call.h"
#include "expect.h"
#include "product.h"
#include "tulle/topi/layouts.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi {
namespace {

DataType sum_type(const Product& product) {
  return topi::sum_type(product.matrix.data().dtype(), product.dense.dtype());
}

/// One row of the matrix times one column of the dense operand. A vector ignores `column`.
Expr row_sum(const Product& product, const Expr& block_row, const Expr& row, const Expr& column) {
  const RowEntries entries = product.matrix.entries(block_row, row);
  const Tensor& dense = product.dense;
  Expr factor = product.is_vector()        ? dense(entries.column)
                : product.dense_transposed ? dense(column, entries.column)
                                           : dense(entries.column, column);
  const DataType type = sum_type(product);
  factor = cast(type, factor);
  // Padding must not read the dense operand, which may be infinite there or end before it.
  if (product.mask.defined()) {
    factor =
        select(product.mask(entries.axes[0], row, entries.axes[1]) != 0, factor, constant(type, 0));
  }
  return sum(cast(type, entries.value) * factor, entries.axes);
}

/// The product, plus `bias` along `bias_axis` of the result, rounded once.
Tensor define(const Product& product, const std::string& name, const Target& target,
              const std::optional<Tensor>& bias = {}, int bias_axis = 0) {
  DataType type = product_type(product.matrix.data().dtype(), product.dense.dtype());
  Tensor sums = product_sums(product, target, name);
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

Tensor define(const ShapedMatrix& declared, const Product& product, const std::string& name,
              const Target& target, const std::optional<Tensor>& bias, int bias_axis) {
  expect_rank(name, "the dense operand", product.dense, 2);
  expect_equal(name, "the number of the matrix's rows", declared.rows,
               "the number that indptr gives",
               declared.matrix.block_rows() * declared.matrix.block_height());
  expect_equal(name, "the number of the matrix's columns", declared.columns,
               "the matching length of the dense operand", product.depth());
  return define(product, name, target, bias, bias_axis);
}

void expect_whole_blocks(const std::string& user, const Product& product) {
  if (constant_value(product.depth() % product.matrix.block_width()).value_or(0) != 0) {
    throw ValueError(user, ": blocks are ", product.matrix.block_width(),
                     " wide, which does not divide the dense operand's length ", product.depth());
  }
}

}  // namespace

DataType product_type(DataType matrix, DataType dense) {
  const DataType type = (constant(matrix, 1) * constant(dense, 1)).type();
  return !type.is_float() && type.bits < 32 ? DataType::signed_int(32) : type;
}

DataType sum_type(DataType matrix, DataType dense) {
  const DataType type = product_type(matrix, dense);
  return type.bits < 32 ? DataType::floating(32) : type;
}

Tensor generated_sums(Product product, const std::string& name) {
  const CompressedRows& matrix = product.matrix;
  const int64_t height = matrix.block_height();
  const auto with_width = [&](Shape shape) {
    if (!product.is_vector()) shape.push_back(product.width());
    return shape;
  };
  const Expr rows = product.rows.defined() ? product.rows : matrix.block_rows() * height;
  std::vector<Axis> axes = make_axes(with_width({rows}), {"row", "j"});
  const Axis row = axes[0];
  Expr value;
  if (matrix.is_blocked()) {
    const std::vector<Axis> block =
        make_axes(with_width({matrix.block_rows(), height}), {"block_row", "row", "j"});
    product.blocks =
        compute(block, {row_sum(product, block[0], block[1], block.back())}, name + ".blocks")[0];
    value = product.is_vector() ? product.blocks(row / height, row % height)
                                : product.blocks(row / height, row % height, axes[1]);
  } else {
    value = row_sum(product, row, 0, axes.back());
  }
  if (product.result_transposed) std::swap(axes[0], axes[1]);
  return compute(axes, {value}, {name, name, product})[0];
}

Tensor product_sums(const Product& product, const Target& target, const std::string& name) {
  const DataType type = sum_type(product);
  return calls_cusparse(target, type) ? cusparse_sums(product, type, name)
                                      : generated_sums(product, name);
}

Tensor sparse_dense(const Tensor& dense, const CompressedRows& sparse, bool sparse_lhs,
                    const Target& target) {
  expect_rank("sparse_dense", "the dense operand", dense, 2);
  const Product product{sparse, dense, true, !sparse_lhs};
  expect_whole_blocks("sparse_dense", product);
  return define(product, "sparse_dense", target);
}

Tensor spmm(const CompressedRows& sparse, const Tensor& dense, const Target& target) {
  if (dense.rank() != 1 && dense.rank() != 2)
    throw ValueError("spmm: the dense operand must have rank 1 or 2, but has rank ", dense.rank());
  const Product product{sparse, dense, false, false};
  expect_whole_blocks("spmm", product);
  return define(product, "spmm", target);
}

Tensor csrmm(const ShapedMatrix& a, const Tensor& b, const std::optional<Tensor>& row_bias,
             const Target& target) {
  return define(a, {a.matrix, b, false, false}, "csrmm", target, row_bias, 0);
}

Tensor csrmv(const ShapedMatrix& a, const Tensor& x, const std::optional<Tensor>& row_bias,
             const Target& target) {
  expect_rank("csrmv", "x", x, 2);
  expect_equal("csrmv", "the number of the columns of x", x.shape()[1], "that of a vector", 1);
  return define(a, {a.matrix, x, false, false}, "csrmv", target, row_bias, 0);
}

Tensor dense(const Tensor& data, const ShapedMatrix& weight, const std::optional<Tensor>& bias,
             const Target& target) {
  return define(weight, {weight.matrix, data, true, true}, "dense", target, bias, 1);
}

Tensor dense(const ShapedMatrix& data, const Tensor& weight, const std::optional<Tensor>& bias,
             const Target& target) {
  return define(data, {data.matrix, weight, true, false}, "dense", target, bias, 1);
}

}  // namespace tulle::topi
