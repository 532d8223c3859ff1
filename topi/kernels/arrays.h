// Converts and reorders compact vectors on the device where they are. On a GPU the work is queued
// on the current stream. On the host nothing is compiled, so these serve a build without LLVM too.
#pragma once

#include "tulle/sparse/convert.h"

namespace tulle::topi {

/// The type of a sum of two arrays.
DataType type_of_sum(DataType a, DataType b);

/// `array` itself if it is on `device`, and else a copy there.
runtime::NDArray moved(const runtime::NDArray& array, runtime::Device device);

/// `array` itself if it has this type, and else as sparse::convert_values.
runtime::NDArray converted(const runtime::NDArray& array, DataType dtype,
                           sparse::Overflow overflow = sparse::Overflow::kRefuse);

/// As sparse::gather and sparse::scatter, for two arrays on one device.
runtime::NDArray gathered(const runtime::NDArray& data, const runtime::NDArray& positions);
runtime::NDArray scattered(const runtime::NDArray& data, const runtime::NDArray& positions);

}  // namespace tulle::topi
