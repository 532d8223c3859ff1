// Runs the steps of a plan that touch a GPU, and collects the verdict of its checks.
#if TULLE_USE_CUDA

#include "runtime/call/executor.h"

#include <dmlc/logging.h>

#include <algorithm>

#include "runtime/arrays/layout.h"
#include "runtime/call/arguments.h"
#include "runtime/call/interpreter.h"
#include "runtime/cuda/loaded_code.h"
#include "runtime/cuda/thread_state.h"
#include "tulle/base/error.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace cuda {
namespace {

using Lengths = std::array<int64_t, 3>;

class GpuExecutor final : public Executor {
 public:
  GpuExecutor(const Call& call, const Session& session)
      : call_(call),
        session_(session),
        thread_(ThreadState::of(session.device())),
        number_(++thread_.last_call) {}

  void* push_temporary(int64_t bytes) override {
    MemoryPool::Lease& lease = thread_.temporaries.emplace_back();
    try {
      lease = session_.gpu().pool().acquire(bytes, session_.stream_key(), session_.capture());
    } catch (const std::exception&) {
      thread_.temporaries.pop_back();
      throw;
    }
    if (lease) return lease.mapped().memory;
    thread_.temporaries.pop_back();
    return nullptr;
  }

  void pop_temporary() noexcept override {
    session_.gpu().pool().release(std::move(thread_.temporaries.back()));
    thread_.temporaries.pop_back();
  }

  int64_t read_back(const void* address) override {
    session_.expect_no_capture("read a size from the GPU");
    int64_t& value = thread_.mailbox->read_back;
    check(driver().cuMemcpyDtoHAsync(&value, device_pointer(address), sizeof value,
                                     session_.stream()),
          "copy from the GPU");
    session_.wait();
    if (verdict_ != Verdict::kIn) read_verdict();
    return value;
  }

  void launch(const plan::Launch& /*launch*/) override { LOG(FATAL) << "a GPU plan has CPU code"; }

  void launch(const plan::LaunchGrid& launch) override {
    Lengths grid = lengths_of(launch.grid);
    const Lengths block = lengths_of(launch.block);
    for (int axis = 0; axis < 3; ++axis) {
      if (grid[axis] < 1 || block[axis] < 1) return;
      grid[axis] = std::min<int64_t>(grid[axis], limits().max_grid[axis]);
    }
    const CudaCode& code = *call_.program.cuda;
    const CudaKernel& kernel = code.kernels.at(launch.kernel);
    const LoadedKernel& loaded =
        call_.program.loaded_cuda->kernels(session_, code, call_.function.name)[launch.kernel];
    check_fit(kernel, loaded, block);
    if (session_.capture()) lend_to_graph(kernel);
    has_checked_ |= kernel.checks;
    int64_t number = has_checked_ ? number_ : kCannotHaveFailed;

    const Arena::Scope scope(call_.arena);
    void** parameters = call_.arena.push_array<void*>(kernel.slots.size() + 3);
    void** next = parameters;
    for (const plan::Slot slot : kernel.slots) *next++ = call_.frame + slot;
    *next++ = &thread_.failed_call;
    *next++ = &thread_.failure;
    *next = &number;

    if (!kernel.checks) mark_end_of_checks();
    check(driver().cuLaunchKernel(loaded.handle, grid[0], grid[1], grid[2], block[0], block[1],
                                  block[2], kernel.shared_bytes, session_.stream(), parameters,
                                  nullptr),
          "launch a kernel");
    if (kernel.checks) verdict_ = Verdict::kQueued;
    count(Counter::kKernelsLaunched);
  }

  void settle_checks() override {
    if (verdict_ == Verdict::kIn) return;
    mark_end_of_checks();
    thread_.verdict.wait();
    read_verdict();
  }

 private:
  enum class Verdict : uint8_t {
    kIn,
    kQueued,  ///< The latest kernel checks.
    kMarked,  ///< The event follows the latest kernel that checks.
  };

  const GpuProperties& limits() const { return session_.gpu().properties(); }

  Lengths lengths_of(const std::array<plan::Expr, 3>& exprs) const {
    return {call_.value_of(exprs[0]), call_.value_of(exprs[1]), call_.value_of(exprs[2])};
  }

  void lend_to_graph(const CudaKernel& kernel) const {
    if (kernel.checks) refuse_in_capture("check indices");
    call_.program.loaded_cuda->keep_for_good();
    for (const plan::Slot slot : kernel.slots)
      session_.uses(reinterpret_cast<const void*>(call_.frame[slot]));
  }

  void check_fit(const CudaKernel& kernel, const LoadedKernel& loaded, const Lengths& block) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (block[axis] <= limits().max_block[axis]) continue;
      throw ValueError(call_.function.name, ": the block of ", kernel.name,
                       " is too large: it has ", block[axis], " threads along threadIdx.",
                       "xyz"[axis], ", but ", session_.device().name(), " allows at most ",
                       limits().max_block[axis]);
    }
    if (const int64_t threads = block[0] * block[1] * block[2];
        threads > loaded.max_block_threads) {
      throw ValueError(call_.function.name, ": the block of ", kernel.name,
                       " is too large: ", format_tuple(block.data(), 3), " is ", threads,
                       " threads, but ", session_.device().name(), " runs it with at most ",
                       loaded.max_block_threads);
    }
    if (kernel.shared_bytes > limits().max_shared_bytes) {
      throw ValueError(call_.function.name, ": ", kernel.name, " needs ", kernel.shared_bytes,
                       " bytes of shared memory, but ", session_.device().name(),
                       " gives a block at most ", limits().max_shared_bytes);
    }
  }

  void mark_end_of_checks() {
    if (verdict_ != Verdict::kQueued) return;
    thread_.verdict.record(session_.stream());
    verdict_ = Verdict::kMarked;
  }

  /// Requires the kernels that check to be done.
  void read_verdict() {
    verdict_ = Verdict::kIn;
    const CudaFailure& failure = thread_.mailbox->failure;
    if (failure.call != number_) return;
    // The kernels still queued end at once, but only until another call's failure replaces this.
    session_.wait();
    fail_check(call_.function, static_cast<int32_t>(failure.message), failure.values,
               kMaxMessageValues);
  }

  const Call& call_;
  const Session& session_;
  ThreadState& thread_;
  int64_t number_;
  bool has_checked_ = false;
  Verdict verdict_ = Verdict::kIn;
};

}  // namespace
}  // namespace cuda

std::shared_ptr<cuda::LoadedCode> make_loaded_code() {
  return std::make_shared<cuda::LoadedCode>();
}

void run_on_gpu(const Call& call, const Value* arguments, int count) {
  const cuda::Session session(call.device);
  bind_arguments(call, arguments, count, session.gpu().empty_array());
  cuda::GpuExecutor executor(call, session);
  try {
    interpret(call, executor);
  } catch (const std::exception&) {
    // A failed check came first, and may be the cause of this.
    executor.settle_checks();
    throw;
  }
  executor.settle_checks();
}

}  // namespace tulle::runtime

#endif
