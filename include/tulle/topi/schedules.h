// Default schedules.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tulle/base/target.h"
#include "tulle/te/schedule.h"

namespace tulle::topi {

/// Values by name for the parameters of a sparse product's loop nest, in place of those that it
/// would choose. A name that the nest does not have is a ScheduleError.
using Choices = std::map<std::string, int64_t>;

/// Schedules everything that `outputs` need, for `target`. Each sparse product gets the loop nest
/// for its layout and width, and takes in the element-wise operations that follow it. Tensors
/// other than `outputs` may be inlined, and can then not be arguments.
Schedule default_schedule(const std::vector<Tensor>& outputs, const Target& target,
                          const Choices& choices = {});

}  // namespace tulle::topi
