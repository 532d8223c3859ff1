// The types and sizes of the arrays of a matrix that kernels make.
#pragma once

#include <vector>

#include "tulle/runtime/ndarray.h"

namespace tulle::topi::algebra {

/// The last of some int64 offsets. On a GPU it waits for them.
int64_t total_of(const runtime::NDArray& offsets);

/// The type of a sum of two arrays.
DataType common_type(DataType a, DataType b);

/// The narrower of int32 and int64 that holds each of `sizes`.
DataType index_type_holding(const std::vector<int64_t>& sizes);

}  // namespace tulle::topi::algebra
