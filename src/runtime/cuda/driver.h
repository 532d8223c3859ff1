// The entry points of the CUDA driver that Tulle calls, and the check of their results.
#pragma once

#if TULLE_USE_CUDA

#include <cuda.h>

#include <cstdint>
#include <exception>
#include <string>

// Each is the exported symbol, spelt out: the bare name of a versioned one is its obsolete form.
// cuEventElapsedTime is bare on purpose, as drivers before 12.8 lack its _v2.
#define TULLE_CUDA_DRIVER_SYMBOLS(X)   \
  X(cuInit)                            \
  X(cuDriverGetVersion)                \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetName)                   \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceTotalMem_v2)               \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuCtxGetCurrent)                   \
  X(cuCtxPushCurrent_v2)               \
  X(cuCtxPopCurrent_v2)                \
  X(cuCtxSynchronize)                  \
  X(cuMemAlloc_v2)                     \
  X(cuMemFree_v2)                      \
  X(cuMemHostAlloc)                    \
  X(cuMemHostGetDevicePointer_v2)      \
  X(cuMemcpyHtoDAsync_v2)              \
  X(cuMemcpyDtoHAsync_v2)              \
  X(cuMemcpyDtoDAsync_v2)              \
  X(cuMemsetD8Async)                   \
  X(cuMemsetD2D8Async)                 \
  X(cuStreamSynchronize)               \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuUserObjectCreate)                \
  X(cuGraphRetainUserObject)           \
  X(cuEventQuery)                      \
  X(cuStreamWaitEvent)                 \
  X(cuEventCreate)                     \
  X(cuEventDestroy_v2)                 \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)                \
  X(cuEventElapsedTime)                \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuModuleGetFunction)               \
  X(cuFuncGetAttribute)                \
  X(cuFuncSetAttribute)                \
  X(cuLaunchKernel)

namespace tulle::runtime::cuda {

/// The header's macros apply to the members too, so `driver().cuMemAlloc(...)` reads as usual.
struct Driver {
#define TULLE_DECLARE(symbol) decltype(&::symbol) symbol = nullptr;
  TULLE_CUDA_DRIVER_SYMBOLS(TULLE_DECLARE)
#undef TULLE_DECLARE
  /// cuStreamGetCaptureInfo_v2, which all drivers have, but not all headers.
  CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                               const CUgraphNode**, size_t*) = nullptr;
};

/// Why the driver cannot be used and what to do about it, or "". The first call initialises it.
const std::string& driver_problem();

/// Throws OSError with driver_problem(), if there is one.
const Driver& driver();

/// False in the child of a fork and once the process exits. A destructor must then leave its CUDA
/// objects alone.
bool driver_is_alive() noexcept;

/// Runs `step` for a destructor, which has nobody to report to. A fault of the device is not lost:
/// the driver repeats it to the next call.
template <typename Step>
void clean_up(Step step) noexcept {
  try {
    if (driver_is_alive()) step();
  } catch (const std::exception&) {
  }
}

/// Such as "CUDA_ERROR_INVALID_VALUE (invalid argument)".
std::string describe(CUresult status);

/// Throws MemoryError if the device is out of memory, and Error otherwise.
[[noreturn]] void throw_status(CUresult status, const char* action);

/// `action` completes "cannot ...", as in "record an event".
inline void check(CUresult status, const char* action) {
  if (status != CUDA_SUCCESS) throw_status(status, action);
}

inline CUdeviceptr device_pointer(const void* memory) {
  return reinterpret_cast<uintptr_t>(memory);
}

}  // namespace tulle::runtime::cuda

#endif
