#include "tulle/runtime/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "runtime/threads/thread_count.h"
#include "runtime/threads/thread_pool.h"
#include "runtime/threads/torch_threads.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

// No locks and no guarded statics here: a child of fork could inherit them held.
std::atomic<int> thread_count{0};  // 0 until first needed.
std::atomic<ParallelFor> lent_parallel_for{nullptr};

struct alignas(64) {
  std::atomic<bool> taken{false};
  /// Belongs to whoever set `taken`. Never destroyed, so exit need not wait for its threads.
  ThreadPool* pool = nullptr;
} shared;

// Only the forking thread exists in the child. The old pool may be in the middle of a loop, so it
// is abandoned, and the next loop starts another.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  shared.pool = nullptr;
  shared.taken = false;
  lent_parallel_for = nullptr;
});

void run_on_pool(int64_t begin, int64_t end, RangeTask task, void* closure, int threads) {
  if (shared.pool == nullptr) shared.pool = new (std::nothrow) ThreadPool;
  if (shared.pool == nullptr) return task(closure, begin, end);
  shared.pool->run(begin, end, task, closure, threads);
}

void run_on_threads(int64_t begin, int64_t end, RangeTask task, void* closure, int threads) {
  if (const ParallelFor lent = lent_parallel_for.load(std::memory_order_acquire))
    return lent(begin, end, task, closure, threads);
  if (!run_on_torch_threads(begin, end, task, closure, threads))
    run_on_pool(begin, end, task, closure, threads);
}

/// Gives the threads back, also if a host's function throws.
struct Turn {
  Turn() = default;
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { shared.taken.store(false, std::memory_order_release); }
};

}  // namespace

int get_num_threads() {
  int count = thread_count.load(std::memory_order_relaxed);
  if (count != 0) return count;
  const int fallback = default_thread_count();
  return thread_count.compare_exchange_strong(count, fallback) ? fallback : count;
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError("the number of threads must be in 1..", kMaxThreads, ", but is ", count);
  }
  thread_count = count;
}

void parallel_for(int64_t begin, int64_t end, RangeTask task, void* closure, int max_threads) {
  if (begin >= end) return;
  const uint64_t iterations = static_cast<uint64_t>(end) - static_cast<uint64_t>(begin);
  const int allowed = std::clamp(max_threads, 1, get_num_threads());
  const auto threads = static_cast<int>(std::min<uint64_t>(iterations, allowed));
  if (threads == 1 || shared.taken.exchange(true, std::memory_order_acquire))
    return task(closure, begin, end);
  const Turn turn;
  run_on_threads(begin, end, task, closure, threads);
}

void set_parallel_for(ParallelFor replacement) { lent_parallel_for = replacement; }

}  // namespace tulle::runtime
