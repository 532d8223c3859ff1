// The value of a scalar formula, worked out while compiling.
#pragma once

#include <functional>

#include "ir/nodes.h"

namespace tulle::ir {

/// A floating value is in `real`, and is never rounded to its type. Any other is in `integer`.
struct Number {
  int64_t integer = 0;
  double real = 0;
  double imaginary = 0;

  /// `value` as a `type`, which wraps an integer around.
  static Number of(DataType type, int64_t value);
};

/// `expr` has no vectors. `value_of` is asked for its variables, and for the elements that it
/// reads.
Number evaluate(const Expr& expr, const std::function<Number(const Expr&)>& value_of);

}  // namespace tulle::ir
