// Computes that only give the elements of another tensor new places.
#pragma once

#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

/// Whether each element is one of another tensor, at a place that follows from its own and sizes.
bool is_view(const Tensor& tensor);

/// `expr` with the definition of `tensor`, a compute that does not reduce, in place of its reads.
Expr with_inlined(const Expr& expr, const Tensor& tensor);

}  // namespace tulle
