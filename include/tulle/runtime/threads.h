// The threads that run parallel loops.
#pragma once

#include <cstdint>

namespace tulle::runtime {

constexpr int kMaxThreads = 1024;

/// How many threads a parallel loop may use, the caller's included. The default is
/// TULLE_NUM_THREADS, then OMP_NUM_THREADS, then the cores that affinity and the container's quota
/// allow. Throws ValueError if TULLE_NUM_THREADS is no valid count.
int get_num_threads();

/// Throws ValueError unless `count` is in 1..kMaxThreads.
void set_num_threads(int count);

/// Whether the address space has room to start so many threads, and to let them allocate.
bool has_room_for_threads(int count);

/// Runs iterations [begin, end) of a loop.
using RangeTask = void (*)(void* closure, int64_t begin, int64_t end) noexcept;

/// Covers [begin, end) with disjoint, non-empty calls of `task` on at most `max_threads` threads,
/// and returns when all are done. A loop that starts while another runs, inside it or on another
/// thread, stays on its caller's thread.
void parallel_for(int64_t begin, int64_t end, RangeTask task, void* closure,
                  int max_threads = kMaxThreads);

/// The same for `body(begin, end)`, which must not throw.
template <typename Body>
void parallel_for(int64_t begin, int64_t end, Body body, int max_threads = kMaxThreads) {
  const RangeTask task = [](void* closure, int64_t first, int64_t last) noexcept {
    (*static_cast<Body*>(closure))(first, last);
  };
  parallel_for(begin, end, task, &body, max_threads);
}

/// Does the work of parallel_for, with 2 <= threads <= end - begin.
using ParallelFor = void (*)(int64_t begin, int64_t end, RangeTask task, void* closure,
                             int threads);

/// Lets a host lend its own threads, since two spinning pools on the same cores ruin both. Null
/// brings back Tulle's pool, and so does `fork` in the child, where the host's threads are gone.
void set_parallel_for(ParallelFor replacement);

}  // namespace tulle::runtime
