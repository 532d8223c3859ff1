// The call of cuSPARSE whose result has a size that no plan can know.
#pragma once

#include <cstdint>
#include <optional>

#include "tulle/runtime/ndarray.h"

namespace tulle::runtime {

/// Vectors that form a valid CSR matrix.
struct CsrArrays {
  int64_t columns;
  NDArray data;
  NDArray indices;
  NDArray indptr;
};

/// a · b by cusparseSpGEMM, as arrays on `device`. It waits for the current stream. The factors may
/// be on any device, and have sorted rows without duplicates. `terms` counts the multiplications.
///
/// Absent unless all values are float32 or all are float64, all indices are int32, and there are
/// some terms but fewer than 2^30. Absent too if cuSPARSE lacks the memory or other resources.
std::optional<CsrArrays> cusparse_spgemm(const CsrArrays& a, const CsrArrays& b, int64_t terms,
                                         Device device);

}  // namespace tulle::runtime
