// Running counts of what this process has compiled and run.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tulle::runtime {

enum class Counter : uint8_t {
  kKernelsCompiled,
  kKernelsLaunched,
  kExternCalls,
  kCacheHits,
  kReuseHits,
  kReuseEvictions,
  kBytesToGpu,
  kBytesFromGpu,
};

/// Adds `n` to a counter, from any thread.
void count(Counter counter, int64_t n = 1);

/// A snapshot of every counter, under names such as "kernels_compiled".
std::map<std::string, int64_t> stats();

}  // namespace tulle::runtime
