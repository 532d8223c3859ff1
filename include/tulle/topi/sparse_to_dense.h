// A dense tensor from coordinates and values.
#pragma once

#include "tulle/base/target.h"
#include "tulle/te/tensor.h"

namespace tulle::topi {

/// `values` at `indices`, and `fill` elsewhere. `indices` is [entries, rank of shape], or for a
/// vector [entries] or one number. `values` is [entries], or one number for all. Of entries at one
/// place the last counts, and a coordinate out of range fails the call.
Tensor sparse_to_dense(const Tensor& indices, const Shape& shape, const Tensor& values,
                       const Expr& fill, const Target& target = {});

}  // namespace tulle::topi
