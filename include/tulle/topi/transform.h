// Operators that move elements, as NumPy's do. A negative axis counts from the end.
#pragma once

#include <optional>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Axis d of the result is `axes[d]` of `x`. By default they are reversed.
Tensor transpose(const Tensor& x, const std::optional<std::vector<int>>& axes = {});

/// The same elements in row-major order. One length may be -1, for what is left.
Tensor reshape(const Tensor& x, const Shape& shape);

/// The same, for a caller who knows that the counts are equal where that cannot be proved.
Tensor with_shape(const Tensor& x, const Shape& shape, const char* name = "reshape");

/// Inserts `count` axes of length 1.
Tensor expand_dims(const Tensor& x, int axis, int count = 1);
/// Removes axes of length 1; by default, all of them.
Tensor squeeze(const Tensor& x, const std::optional<std::vector<int>>& axes = {});

Tensor concatenate(const std::vector<Tensor>& tensors, int axis = 0);

/// Python's `begin:end:stride`. An absent bound is open.
struct Slice {
  std::optional<Expr> begin;
  std::optional<Expr> end;
  int64_t stride = 1;
};

/// One slice for each leading axis.
Tensor strided_slice(const Tensor& x, const std::vector<Slice>& slices);

/// The elements at `indices` along `axis`, or of the flattened `x`. A negative index counts from
/// the end, and one out of range fails the call.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});

/// values[numbers[i] - 1], or zero where numbers[i] is not in 1..len(values).
Tensor take_or_zero(const Tensor& values, const Tensor& numbers);

}  // namespace tulle::topi
