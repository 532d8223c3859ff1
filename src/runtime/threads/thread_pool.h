// Worker threads for parallel loops of a few microseconds and up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "tulle/runtime/threads.h"

namespace tulle::runtime {

/// Thread k always gets the k-th contiguous share of a loop, so that its data stays in its core's
/// cache from call to call, and it takes from other shares only when its own is done. The caller is
/// thread 0. Workers start on first use and never stop, so a pool must not be destroyed.
class ThreadPool {
 public:
  ThreadPool() = default;
  ~ThreadPool() = delete;

  /// One caller at a time, with 1 <= threads <= end - begin. If the system refuses to start
  /// threads, it runs on those it has.
  void run(int64_t begin, int64_t end, RangeTask task, void* closure, int threads) noexcept;

 private:
  struct Member;

  /// Returns how many threads there are to use, at most `threads`.
  int grow(int threads) noexcept;
  void serve(int index);
  void await_loop(Member& self, uint32_t last_loop);
  void work(int index, uint32_t loop, int threads);

  // Read by the workers, and rarely written.
  std::array<std::atomic<Member*>, kMaxThreads> members_{};
  std::atomic<int> caller_core_{-1};

  // The caller's own.
  alignas(128) int size_ = 0;
  uint32_t loop_count_ = 0;
};

}  // namespace tulle::runtime
