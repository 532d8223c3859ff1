// Walks a function's host plan.
#pragma once

#include "runtime/call/executor.h"

namespace tulle::runtime {

/// Runs the steps of a call whose arguments are bound.
void interpret(const Call& call, Executor& executor);

}  // namespace tulle::runtime
