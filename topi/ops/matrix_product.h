// The product of a planned matrix, which a SparseMatrix runs by itself and a graph among others.
#pragma once

#include "tulle/topi/request.h"

namespace tulle::topi {

/// As `product`, scaled and rounded to `type`. Axes before the last two of `dense` are batch axes,
/// which the result has too. They lie side by side in one product, so that short ones share its
/// tiles. An `extended` product of floats takes `scaling` inside its one rounding.
Tensor matrix_product(const PlannedMatrix& planned, const Tensor& dense, bool transposed,
                      const Scaling& scaling, DataType type, bool extended);

}  // namespace tulle::topi
