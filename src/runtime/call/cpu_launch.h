// Runs one generated kernel on the CPU's threads.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/cpu_kernel.h"

namespace tulle::runtime {

struct KernelFailure {
  int32_t code;  ///< kKernelOutOfMemory, or the number of a plan::Message.
  /// For the message's holes. Out of memory, the first is the size asked for.
  std::array<int64_t, kMaxMessageValues> values;
};

/// Runs iterations [begin, end) on at most `max_threads` threads. Of several failures it returns
/// that of the lowest iteration, so the message does not depend on the threads' timing.
std::optional<KernelFailure> launch_on_cpu(CpuKernel kernel, const int64_t* frame, int64_t begin,
                                           int64_t end, int max_threads);

}  // namespace tulle::runtime
