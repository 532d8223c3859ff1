// The operands of dense products, as they lie in memory.
#pragma once

#include <vector>

#include "schedule/contraction.h"

namespace tulle::topi {

/// How `matrices`, a compute whose last two axes are rows and columns, reads its elements.
ContractionOperand operand_of(const Tensor& matrices);

/// `x` as an operand of matmul that reads through the reshapes, slices and broadcasts before it,
/// and through a scaling among them, as far as its rows and columns keep their strides.
Tensor seen_through(const Tensor& x);

/// An element of `x`, read through transpositions and through what `seen_through` gave.
Expr element_in_place(const Tensor& x, const std::vector<Expr>& at);

}  // namespace tulle::topi
