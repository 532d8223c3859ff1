#include "tulle/runtime/stats.h"

#include <atomic>
#include <iterator>

namespace tulle::runtime {
namespace {

constexpr const char* kNames[] = {"kernels_compiled", "kernels_launched", "extern_calls",
                                  "cache_hits",       "reuse_hits",       "reuse_evictions",
                                  "bytes_to_gpu",     "bytes_from_gpu"};
static_assert(std::size(kNames) == static_cast<size_t>(Counter::kBytesFromGpu) + 1);

// Written at every launch, so kept off the cache lines that other threads read.
struct alignas(64) {
  std::atomic<int64_t> values[std::size(kNames)];
} counters;

}  // namespace

void count(Counter counter, int64_t n) {
  counters.values[static_cast<size_t>(counter)].fetch_add(n, std::memory_order_relaxed);
}

std::map<std::string, int64_t> stats() {
  std::map<std::string, int64_t> snapshot;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    snapshot[kNames[i]] = counters.values[i].load(std::memory_order_relaxed);
  }
  return snapshot;
}

}  // namespace tulle::runtime
