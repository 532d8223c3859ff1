// What is known of a definition before it runs.
#pragma once

#include <functional>

#include "tulle/te/schedule.h"

namespace tulle {

/// A size_var that is never below `least`. Nothing checks that, so its maker must pass every value.
Expr vouched_size_var(const std::string& name, int64_t typical, int64_t least);

/// Drops the checks of the subscripts that follow from the contents of `array`, a placeholder, and
/// from sizes. Nothing else checks them, so its maker must pass an array that is valid.
void vouch_for(Schedule& schedule, const Tensor& array);

/// `size` with `replace(v)` in place of each variable v, and simplified.
Expr with_variables(const Expr& size, const std::function<Expr(const Expr&)>& replace);

/// Whether a tensor without axes is zero. It is an element-wise formula of constants, and of other
/// such tensors.
bool is_zero_formula(const Tensor& formula);

}  // namespace tulle
