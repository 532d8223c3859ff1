// The plans and the kernels of a module, from those of its functions.
#pragma once

#include <vector>

#include "ir/kernel.h"
#include "runtime/plan.h"
#include "tulle/driver/build.h"

namespace tulle::driver {

struct Merged {
  /// Their launches count within `kernels`.
  std::vector<runtime::plan::Function> plans;
  std::vector<ir::Kernel> kernels;
};

/// Kernels of one function that differ only in their operands, as those of equal layers do, become
/// one. It reads those operands from slots of its own, which the plan fills before each launch.
Merged merge(const std::vector<LoweredFunction>& functions);

}  // namespace tulle::driver
