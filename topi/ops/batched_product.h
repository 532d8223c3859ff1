// Products whose dense operand has batch axes.
#pragma once

#include "tulle/topi/layouts.h"

namespace tulle::topi {

/// As `product`, but axes before the last two of `dense` are batch axes, which the result has too.
/// All batches lie side by side in one product, so that short ones share its tiles.
Tensor batched_product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
                       const Target& target, const Choices& choices);

/// For a product whose batches are one loop of its schedule, the product of rank 2 that it
/// rearranges. Any other tensor comes back as it is.
Tensor without_batches(const Tensor& product);
/// The operand that `product` was given, if without_batches(product) reads `dense`.
Tensor operand_with_batches(const Tensor& product, const Tensor& dense);

}  // namespace tulle::topi
