// The calling convention between the runtime and generated CUDA code.
//
// A kernel's parameters are its frame slots, eight bytes each, and then
//
//   long long* failed_call, long long* failure, long long call
//
// `call` is a number that no other call of this host thread has. A GPU thread that fails a check
// exchanges *failed_call (device memory) for `call`, and ends. If it was the first, it also fills
// the CudaFailure at `failure` (host memory that the device can write). Every kernel begins by
// ending if *failed_call equals `call`. So the kernels of a call can all be queued before the
// verdict is in, and the host waits only for the last one that checks. Until a kernel that checks
// has been queued, `call` is kCannotHaveFailed, which spares the kernel that load.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/cpu_kernel.h"
#include "runtime/plan.h"

namespace tulle::runtime {

constexpr int64_t kCannotHaveFailed = -1;

struct CudaFailure {
  int64_t call;
  int64_t message;
  int64_t values[kMaxMessageValues];
};

struct CudaKernel {
  std::string name;  ///< Its extern "C" symbol, unique in the module.
  std::vector<plan::Slot> slots;
  int32_t shared_bytes = 0;  ///< All its shared memory is dynamic.
  bool checks = false;       ///< Whether it can fail.
};

/// The GPU code of one module. It is loaded onto a device by the first call there.
struct CudaCode {
  int32_t arch = 0;  ///< As 90 for sm_90. A later GPU that cannot run `cubin` gets `ptx`.
  std::string cubin;
  std::string ptx;
  /// Indexed by plan::LaunchGrid::kernel.
  std::vector<CudaKernel> kernels;
};

}  // namespace tulle::runtime
