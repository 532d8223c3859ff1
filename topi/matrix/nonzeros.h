// From a dense array on a GPU to CSR, so that only the pattern goes to the host.
#pragma once

#include "tulle/sparse/convert.h"

namespace tulle::topi::matrix {

/// The elements that are not zero, of an array of rank 2 with at least one. The arrays are on its
/// GPU.
sparse::Compressed nonzeros(const runtime::NDArray& dense);

}  // namespace tulle::topi::matrix
