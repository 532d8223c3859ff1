// The built-in extern function that multiplies with cuSPARSE.
#pragma once

#include "tulle/runtime/value.h"

namespace tulle::runtime::cusparse {

constexpr const char* kProductName = "tulle.cusparse.product";

/// Queues result = matrix · dense on the running call's stream. The arguments are the CSR arrays
/// data, indices and indptr, then dense and result, then for each of these two whether it is
/// stored transposed. Both may instead be vectors. Arrays may have any strides and alignment.
///
/// Values are all float32 or all float64, and index arrays both int32 or both int64. The caller has
/// checked that the offsets rise from 0 to the number of entries, that coordinates are in range,
/// and that no row has one twice.
void multiply(const Value* arguments, int count);

}  // namespace tulle::runtime::cusparse
