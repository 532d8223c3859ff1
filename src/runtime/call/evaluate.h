// The value of a plan's integer expressions.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/plan.h"

namespace tulle::runtime {

/// Empty if a step overflows. The caller decides what that means: an error, or merely "large".
std::optional<int64_t> try_evaluate(const plan::Expr& expr, const int64_t* frame);

/// Throws ValueError, naming `function`, if a step overflows.
int64_t evaluate(const plan::Expr& expr, const int64_t* frame, const plan::Function& function);

}  // namespace tulle::runtime
