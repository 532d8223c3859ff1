// What each host thread keeps on each GPU, so that a warm call creates nothing.
#pragma once

#if TULLE_USE_CUDA

#include <vector>

#include "runtime/cuda/event.h"
#include "runtime/cuda/session.h"
#include "runtime/cuda_kernel.h"

namespace tulle::runtime::cuda {

/// Pinned host memory that the device can write.
struct Mailbox {
  CudaFailure failure;
  int64_t read_back;
};

/// A thread that ends leaves its state to the next one, and so makes no driver call.
struct ThreadState {
  /// The device's context must be current.
  static ThreadState& of(Device device);

  explicit ThreadState(Device device);

  const Device device;
  Event verdict{CU_EVENT_DISABLE_TIMING};
  Event hand_over{CU_EVENT_DISABLE_TIMING};
  Mailbox* mailbox = nullptr;
  /// The two addresses that every kernel gets; see cuda_kernel.h.
  CUdeviceptr failed_call = 0;
  CUdeviceptr failure = 0;
  int64_t last_call = 0;
  /// The temporaries of the calls under way, innermost last.
  std::vector<MemoryPool::Lease> temporaries;
};

}  // namespace tulle::runtime::cuda

#endif
