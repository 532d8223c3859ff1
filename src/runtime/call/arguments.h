// Checks a call's arguments against the function's parameters.
#pragma once

#include <string>

#include "runtime/call/call.h"
#include "tulle/runtime/value.h"

namespace tulle::runtime {

/// "argument 1 (data)" for position 0; people count from 1.
std::string describe_argument(const plan::Function& function, int position);

/// Fills the parameters' slots and the size variables, from `arguments` and the function's
/// constants, or throws TypeError or ValueError.
/// Afterwards a kernel may trust every address, length and stride in the frame. `empty_array`
/// stands in for the memory of empty arrays, whose own address may be null or dangling.
void bind_arguments(const Call& call, const Value* arguments, int count, void* empty_array);

}  // namespace tulle::runtime
