#include "runtime/call/cpu_launch.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "runtime/call/arena.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {
namespace {

struct ArenaContext : KernelContext {
  explicit ArenaContext(Arena& arena) : arena(arena) {
    allocate = [](KernelContext* context, int64_t bytes) {
      auto* self = static_cast<ArenaContext*>(context);
      self->last_request = bytes;
      return self->arena.push(bytes);
    };
    release = [](KernelContext* context, void*) {
      static_cast<ArenaContext*>(context)->arena.pop();
    };
  }

  Arena& arena;
  int64_t last_request = -1;
};

/// Aligned, so that the workers fetch what they read in one line, which the caller leaves alone.
struct alignas(64) Launch {
  CpuKernel kernel;
  const int64_t* frame;
  /// Where the lowest chunk that failed begins. A kernel stops at its first failure, so that chunk
  /// holds the lowest iteration, and later chunks need not run.
  std::atomic<int64_t> failed_at;
  std::optional<KernelFailure>& failure;
  std::mutex mutex{};

  void record(int64_t begin, int32_t code, const ArenaContext& context) {
    const std::lock_guard lock(mutex);
    if (begin > failed_at.load(std::memory_order_relaxed)) return;
    failed_at.store(begin, std::memory_order_relaxed);
    failure = KernelFailure{code, {context.last_request}};
    if (code == kKernelOutOfMemory) return;
    std::copy_n(context.values, kMaxMessageValues, failure->values.begin());
  }
};

void run_chunk(void* closure, int64_t begin, int64_t end) noexcept {
  Launch& launch = *static_cast<Launch*>(closure);
  if (begin > launch.failed_at.load(std::memory_order_relaxed)) return;
  ArenaContext context(Arena::of_this_thread());
  const Arena::Scope scope(context.arena);
  const int32_t code = launch.kernel(launch.frame, begin, end, &context);
  if (code != kKernelSucceeded) launch.record(begin, code, context);
}

}  // namespace

std::optional<KernelFailure> launch_on_cpu(CpuKernel kernel, const int64_t* frame, int64_t begin,
                                           int64_t end, int max_threads) {
  std::optional<KernelFailure> failure;
  Launch launch{kernel, frame, {end}, failure};
  parallel_for(begin, end, run_chunk, &launch, max_threads);
  return failure;
}

}  // namespace tulle::runtime
