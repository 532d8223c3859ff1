// Integer arithmetic as generated code does it, for use while compiling.
#pragma once

#include "ir/nodes.h"

namespace tulle::ir {

/// These round down, and give 0 for a divisor of 0.
int64_t floor_div(int64_t a, int64_t b);
int64_t floor_mod(int64_t a, int64_t b);
inline int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
int64_t next_power_of_two(int64_t value);

/// For operands of `type`. The result is not yet wrapped into its own.
int64_t fold_integers(BinaryOp op, DataType type, int64_t a, int64_t b);

/// Binary::make, but works out integer constants and drops operands that change nothing.
/// Floating-point operations are never touched: x + 0 and x * 0 are not x and 0.
Expr fold(BinaryOp op, const Expr& a, const Expr& b);

/// Cast::make, but converts constants and drops casts that change nothing.
Expr fold_cast(DataType type, const Expr& value);

/// The negation of a bool.
Expr negate(const Expr& condition);

}  // namespace tulle::ir
