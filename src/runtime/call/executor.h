// The steps of a plan that differ between the CPU and a GPU.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/call/call.h"

namespace tulle::runtime {

/// Serves one call.
class Executor {
 public:
  /// At least 64-byte aligned and never empty. Null if `bytes` cannot be had.
  virtual void* push_temporary(int64_t bytes) = 0;
  /// Releases the newest temporary.
  virtual void pop_temporary() noexcept = 0;

  /// The 64 bits at `address`, once the kernels so far have run. Throws if one failed a check.
  virtual int64_t read_back(const void* address) = 0;

  virtual void launch(const plan::Launch& launch) = 0;
  virtual void launch(const plan::LaunchGrid& launch) = 0;

  /// Waits for the kernels so far that check, and throws if one has failed.
  virtual void settle_checks() = 0;

 protected:
  ~Executor() = default;
};

// Each binds the arguments, and interprets the plan with its own executor.
void run_on_cpu(const Call& call, const Value* arguments, int count);
void run_on_gpu(const Call& call, const Value* arguments, int count);

/// For Program::loaded_cuda. Null in a build without CUDA.
std::shared_ptr<cuda::LoadedCode> make_loaded_code();

}  // namespace tulle::runtime
