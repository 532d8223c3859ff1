// The parts of a scan, for those who choose its schedule.
#pragma once

#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

/// The operations that run as a part of `scan`: its inits, its updates, and all that depends on a
/// state or an update on the way to those. Whatever else it needs is complete before it starts.
std::vector<Operation> members_of_scan(const Operation& scan);

}  // namespace tulle
