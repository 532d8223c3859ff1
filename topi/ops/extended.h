// What follows a product's sums: alpha, beta and the rounding, in plain or extended precision.
#pragma once

#include <vector>

#include "tulle/topi/request.h"

namespace tulle::topi {

/// `sums`, scaled and rounded to `type`. It is `sums` itself if that leaves nothing to do.
Tensor scaled_sums(const Tensor& sums, const Scaling& scaling, DataType type);

/// The same, where default_schedule makes all the stages after `operands` accumulate in twice the
/// precision of the floating `sums`.
Tensor extended_sums(const Tensor& sums, const Scaling& scaling, DataType type,
                     const std::vector<Tensor>& operands);

}  // namespace tulle::topi
