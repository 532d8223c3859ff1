// The built-in extern function that multiplies dense matrices with cuBLAS.
#pragma once

#include "tulle/runtime/value.h"

namespace tulle::runtime::cublas {

constexpr const char* kProductName = "tulle.cublas.product";

/// Queues result = weights · dense on the running call's stream. The arguments are those three
/// compact matrices, and then for each of the last two whether it is stored transposed.
///
/// The factors have one floating type. The sums and the result are float32, or float64 if they are.
void multiply(const Value* arguments, int count);

}  // namespace tulle::runtime::cublas
