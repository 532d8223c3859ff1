// A module's GPU code on the devices that have run it.
#pragma once

#if TULLE_USE_CUDA

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/cuda/session.h"
#include "runtime/cuda_kernel.h"

namespace tulle::runtime::cuda {

struct LoadedKernel {
  CUfunction handle = nullptr;
  /// Its launch bounds and registers may allow fewer than the device does.
  int max_block_threads = 0;
};

/// Safe from any thread.
class LoadedCode {
 public:
  LoadedCode() = default;
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  /// In the order of `code.kernels`; `code` must be the same in every call. Throws ValueError,
  /// naming `caller`, if the session's GPU cannot run the code.
  const std::vector<LoadedKernel>& kernels(const Session& session, const CudaCode& code,
                                           const std::string& caller);
  /// For code that a CUDA graph launches, which may outlive the module.
  void keep_for_good() { is_kept_ = true; }

 private:
  struct OnDevice;

  const OnDevice* find(Device device) const;

  std::mutex mutex_;
  std::atomic<bool> is_kept_{false};
  /// A list that only grows, so that readers need no lock.
  std::atomic<OnDevice*> head_{nullptr};
};

}  // namespace tulle::runtime::cuda

#endif
