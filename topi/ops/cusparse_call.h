// Products as a call of cuSPARSE.
#pragma once

#include <string>

#include "product.h"

namespace tulle::topi {

/// An extern operation that checks the matrix, converts what cuSPARSE does not take, and calls it.
/// `type`, float32 or float64, is that of the sums.
Tensor cusparse_sums(const Product& product, DataType type, const std::string& name);

}  // namespace tulle::topi
