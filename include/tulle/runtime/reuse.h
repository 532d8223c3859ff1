// Fingerprints of arrays, and a store of results that were computed before. See docs/reuse.md.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tulle/runtime/ndarray.h"

namespace tulle::runtime {

/// An XXH3-128 digest, the high byte first. It tells contents apart; it does not stop a forger.
using Fingerprint = std::array<uint8_t, 16>;

/// Of the elements' bytes in row-major order: the digest of the digests of each 256 KiB. It is the
/// same for any strides, device, processor and number of threads. An array on a GPU is copied to
/// the host first, after the work on the current stream.
Fingerprint fingerprint(const NDArray& array);

/// As `destination.copy_from(source)` for arrays that do not overlap, on all threads.
void copy_in_parallel(const NDArray& source, const NDArray& destination);

/// Private copies of results, within one budget for all devices. Those that save the least time for
/// their bytes and were used longest ago go first (GreedyDual-Size), also when any allocation of
/// the runtime would otherwise fail. Safe from any thread, and across a fork.
class ResultCache {
 public:
  struct Result {
    /// Compact. They stay valid after an eviction, and must not be written.
    std::vector<NDArray> arrays;
    /// Whatever else the caller wants to remember.
    std::string note;
  };

  /// Throws ValueError for a negative budget.
  explicit ResultCache(int64_t budget_bytes);
  ResultCache(const ResultCache&) = delete;
  ResultCache& operator=(const ResultCache&) = delete;
  ~ResultCache();

  /// Counts a hit if there is one.
  std::optional<Result> find(const std::string& key);

  /// Copies a result that took `seconds` to compute. False if there is no room, if it is worth far
  /// less than what it would displace, or if the key is taken.
  bool keep(const std::string& key, const Result& result, double seconds);

  /// Evicts everything, and hands GPU memory back to the driver. False if it held nothing.
  bool evict_all();

  /// The same for good, without counting evictions.
  void close();

  /// What counts against the budget now, with the bookkeeping.
  int64_t bytes() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tulle::runtime
