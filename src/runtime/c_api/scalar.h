// The C API passes a scalar as a tensor of rank 0.
#pragma once

#include "tulle/runtime/module.h"

namespace tulle::runtime {

/// The number in `tensor`, which is the argument at `position` of `function`. Throws TypeError or
/// ValueError unless it is a scalar in host memory.
Value read_scalar(const DLTensor& tensor, const Function& function, int position);

}  // namespace tulle::runtime
