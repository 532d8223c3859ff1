// A cuSPARSE handle with the descriptors that it keeps from call to call.
#pragma once

#if TULLE_USE_CUDA

#include <cstdint>

#include "runtime/cuda/session.h"
#include "runtime/cusparse/api.h"

namespace tulle::runtime::cusparse {

constexpr cusparseOperation_t kAsIs = CUSPARSE_OPERATION_NON_TRANSPOSE;

/// Of a floating or complex type whose parts have 32 or 64 bits.
inline cudaDataType value_type(DLDataType type) {
  if (type.code == kDLComplex) return type.bits == 64 ? CUDA_C_32F : CUDA_C_64F;
  return type.bits == 32 ? CUDA_R_32F : CUDA_R_64F;
}

/// Alpha. Beta is zero, whose bits are the same in all types.
inline const void* one(cudaDataType type) {
  alignas(16) static constexpr std::array<float, 2> kSingle{1, 0};
  alignas(16) static constexpr std::array<double, 2> kDouble{1, 0};
  return type == CUDA_R_32F || type == CUDA_C_32F ? static_cast<const void*>(&kSingle) : &kDouble;
}
alignas(16) constexpr std::array<double, 2> kZero{};

/// A dense matrix as cuSPARSE describes it. A vector is one column.
struct Dense {
  void* values = nullptr;
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  cusparseOrder_t order = CUSPARSE_ORDER_COL;
};

struct Csr {
  void* data = nullptr;
  void* indices = nullptr;
  void* indptr = nullptr;
  cusparseIndexType_t index_type = CUSPARSE_INDEX_32I;
  int64_t entries = 0;
};

/// This thread's handle for the session's device, on the session's stream.
class Handle {
 public:
  explicit Handle(const cuda::Session& session);

  cusparseHandle_t get() const;

  /// Queues result = matrix · dense, where the result holds finite numbers so far. No array may be
  /// empty or less than 16-byte aligned, and no row may have a column twice.
  void multiply(const Csr& matrix, const Dense& dense, const Dense& result) const;

  struct State;

 private:
  const cuda::Session& session_;
  State& state_;
};

}  // namespace tulle::runtime::cusparse

#endif
