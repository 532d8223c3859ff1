// The test for infinities and NaN, in a definition.
#pragma once

#include "tulle/ir/expr.h"

namespace tulle::topi {

/// For a floating or complex value.
inline Expr is_finite(const Expr& value) {
  if (value.type().is_complex())
    return is_finite(real_part(value)) & is_finite(imaginary_part(value));
  return math("abs", {value}) <= max_value(value.type());
}

}  // namespace tulle::topi
