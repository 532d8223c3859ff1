// Running parallel loops on PyTorch's threads. Those spin between its calls, as Tulle's do, so two
// pools on the same cores would each take half the time of the other.
#pragma once

#include <cstdint>

#include "tulle/runtime/threads.h"

namespace tulle::runtime {

/// As ThreadPool::run, on the OpenMP runtime that PyTorch has loaded. Does nothing and returns
/// false if there is none, if it has fewer threads or keeps stalling, if TULLE_SHARE_THREADS is 0,
/// or in a child of `fork`, where that runtime would wait for threads that are gone.
bool run_on_torch_threads(int64_t begin, int64_t end, RangeTask task, void* closure,
                          int threads) noexcept;

}  // namespace tulle::runtime
