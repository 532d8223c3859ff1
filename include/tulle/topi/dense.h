// Products of dense tensors.
//
// Products of float16 or bfloat16 are summed in float32 or wider, and rounded once.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// An element of one matrix of a batch. It must read tensors only within their bounds.
using MatrixElement =
    std::function<Expr(const std::vector<Expr>& batch, const Expr& row, const Expr& column)>;

/// A batch of products of a [rows, depth] matrix with a [depth, columns] one.
struct Contraction {
  Shape batch;
  Expr rows;
  Expr columns;
  Expr depth;
  MatrixElement left;
  MatrixElement right;
};

/// The products, [batch..., rows, columns], not yet rounded: short floating types give float32,
/// and bool gives int32. The default schedule tiles them, computes `left` and `right` while it
/// packs them, and applies to each tile the element-wise operators that follow.
Tensor contract(const Contraction& contraction, const std::string& name);

/// NumPy's matmul: either may be a vector, and leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

/// data · weightᵀ + bias, for `data` [M, K], `weight` [N, K] and `bias` [N]. With `out_type`, the
/// operands are first converted to it.
Tensor dense(const Tensor& data, const Tensor& weight, const std::optional<Tensor>& bias = {},
             std::optional<DataType> out_type = {});

}  // namespace tulle::topi
