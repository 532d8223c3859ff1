// Runs the steps of a plan that touch memory or kernels on the CPU.
#include <dmlc/logging.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/call/arguments.h"
#include "runtime/call/cpu_launch.h"
#include "runtime/call/interpreter.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace {

// A fork and join costs about as much as this many scalar operations, so a thread with fewer
// gains nothing.
constexpr int64_t kMinWorkPerThread = 4096;

alignas(4096) char empty_array[4096];

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(const Call& call) : call_(call) {}

  void* push_temporary(int64_t bytes) override { return call_.arena.push(bytes); }
  void pop_temporary() noexcept override { call_.arena.pop(); }

  int64_t read_back(const void* address) override {
    int64_t value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }

  void launch(const plan::Launch& launch) override {
    const int64_t begin = call_.value_of(launch.begin);
    const int64_t end = call_.value_of(launch.end);
    if (begin >= end) return;
    const int64_t work =
        try_evaluate(launch.work, call_.frame).value_or(std::numeric_limits<int64_t>::max());
    const auto threads = static_cast<int>(
        std::clamp<int64_t>(work / kMinWorkPerThread, 1, call_.frame[plan::kThreadCountSlot]));
    count(Counter::kKernelsLaunched);
    const std::optional<KernelFailure> failure =
        launch_on_cpu(call_.program.kernels.at(launch.kernel), call_.frame, begin, end, threads);
    if (!failure) return;
    if (failure->code == kKernelOutOfMemory) {
      call_.fail_to_allocate(failure->values[0], "a kernel's scratch space");
    }
    fail_check(call_.function, failure->code, failure->values.data(), failure->values.size());
  }

  void launch(const plan::LaunchGrid& /*launch*/) override {
    LOG(FATAL) << "a CPU plan launches a grid";
  }

  // A launch has thrown by the time it returns.
  void settle_checks() override {}

 private:
  const Call& call_;
};

}  // namespace

void run_on_cpu(const Call& call, const Value* arguments, int count) {
  bind_arguments(call, arguments, count, empty_array);
  CpuExecutor executor(call);
  interpret(call, executor);
}

}  // namespace tulle::runtime
