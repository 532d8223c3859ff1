// Products whose dense operand has batch axes.
#pragma once

#include "tulle/topi/layouts.h"

namespace tulle::topi {

/// As `product`, but axes before the last two of `dense` are batch axes, which the result has too.
/// All batches lie side by side in one product, so that short ones share its tiles.
Tensor batched_product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
                       const Target& target, const Choices& choices);

}  // namespace tulle::topi
