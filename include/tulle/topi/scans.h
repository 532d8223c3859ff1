// Running totals along one axis, which may count from the end. A result has the shape and type of
// its operand. Floating sums and products are carried in float64, and a NaN stays to the end of its
// line. `target` only chooses how the work is shared out; a result is right on any.
#pragma once

#include "tulle/base/target.h"
#include "tulle/te/tensor.h"

namespace tulle::topi {

Tensor cumsum(const Tensor& x, int64_t axis, const Target& target);
Tensor cumprod(const Tensor& x, int64_t axis, const Target& target);
Tensor cummin(const Tensor& x, int64_t axis, const Target& target);
Tensor cummax(const Tensor& x, int64_t axis, const Target& target);

/// y[0] = a[0] and y[i] = a[i] + b[i] * y[i - 1]. The operands have one shape, and the result has
/// the type of their product.
Tensor cumsumprod(const Tensor& a, const Tensor& b, int64_t axis, const Target& target);

}  // namespace tulle::topi
