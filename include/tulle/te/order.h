// Whether a schedule may choose how the terms of a reduction are combined.
#pragma once

#include "tulle/te/tensor.h"

namespace tulle {

/// Whether `op` reduces, and its reducer depends on the order or the grouping of the terms. The
/// primitives that would change its result then throw.
bool needs_serial_terms(const Operation& op);

}  // namespace tulle
