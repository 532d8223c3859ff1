// The entry points of cuSPARSE that Tulle calls, and the check of their results.
#pragma once

#if TULLE_USE_CUDA

#include <cusparse.h>

#define TULLE_CUSPARSE_SYMBOLS(X)  \
  X(cusparseGetErrorString)        \
  X(cusparseCreate)                \
  X(cusparseSetStream)             \
  X(cusparseCreateCsr)             \
  X(cusparseDestroySpMat)          \
  X(cusparseSpMatSetValues)        \
  X(cusparseSpMM_preprocess)       \
  X(cusparseCreateDnVec)           \
  X(cusparseDnVecSetValues)        \
  X(cusparseDestroyDnVec)          \
  X(cusparseCreateDnMat)           \
  X(cusparseDnMatSetValues)        \
  X(cusparseDestroyDnMat)          \
  X(cusparseSpMV_bufferSize)       \
  X(cusparseSpMV)                  \
  X(cusparseSpMM_bufferSize)       \
  X(cusparseSpMM)                  \
  X(cusparseSpMatGetSize)          \
  X(cusparseCsrSetPointers)        \
  X(cusparseSpGEMM_createDescr)    \
  X(cusparseSpGEMM_destroyDescr)   \
  X(cusparseSpGEMM_workEstimation) \
  X(cusparseSpGEMM_compute)        \
  X(cusparseSpGEMM_copy)

namespace tulle::runtime::cusparse {

struct Api {
#define TULLE_DECLARE(symbol) decltype(&::symbol) symbol = nullptr;
  TULLE_CUSPARSE_SYMBOLS(TULLE_DECLARE)
#undef TULLE_DECLARE
  /// cusparseSpMV_preprocess, or null before CUDA 12.4.
  decltype(&::cusparseSpMV) preprocess_spmv = nullptr;
};

/// Throws OSError, with the reason, if the library cannot be loaded.
const Api& api();

/// Throws MemoryError if cuSPARSE is out of memory, and Error otherwise.
[[noreturn]] void throw_status(cusparseStatus_t status, const char* action);

/// `action` completes "cuSPARSE cannot ...", as in "create a handle".
inline void check(cusparseStatus_t status, const char* action) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw_status(status, action);
}

}  // namespace tulle::runtime::cusparse

#endif
