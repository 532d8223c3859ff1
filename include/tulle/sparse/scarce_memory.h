// Lets work on several threads end in an exception, and not with the process, when memory runs out.
//
// A thread's first exception makes the system allocate that thread's state for exceptions. Where
// libstdc++ was loaded late, as in Python, a failure to do so ends the process. So do failures in
// OpenMP's and Python's first steps on a new thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "tulle/runtime/threads.h"

namespace tulle::sparse {

/// Allocates this thread's state for exceptions now, while there is memory.
void prepare_to_throw();

/// `wanted`, up to the runtime's number of threads, or 1 if memory is too scarce to start them.
int affordable_threads(int64_t wanted);

/// As runtime::parallel_for, for a `body` that may throw std::bad_alloc, which reaches the caller.
template <typename Body>
void parallel_for_allocating(int64_t count, int64_t max_threads, const Body& body) {
  std::atomic<bool> is_out_of_memory = false;
  const auto prepared = [&](int64_t begin, int64_t end) {
    prepare_to_throw();
    try {
      body(begin, end);
    } catch (const std::bad_alloc&) {
      is_out_of_memory = true;
    }
  };
  runtime::parallel_for(0, count, prepared, affordable_threads(max_threads));
  if (is_out_of_memory) throw std::bad_alloc();
}

}  // namespace tulle::sparse
