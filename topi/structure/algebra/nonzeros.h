// From a dense array on a GPU to CSR, so that only the entries go to the host.
#pragma once

#include "tulle/topi/conversions.h"

namespace tulle::topi::algebra {

/// The elements that are not zero, of an array of rank 2 with at least one.
CompressedArrays nonzeros(const runtime::NDArray& dense);

}  // namespace tulle::topi::algebra
