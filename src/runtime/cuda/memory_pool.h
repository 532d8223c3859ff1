// Keeps a GPU's released memory for reuse, since the driver takes long to allocate and waits for
// the device to free.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace tulle::runtime::cuda {

class Capture;

/// Tells the streams of one GPU apart, also the per-thread ones, which share a handle.
using StreamKey = uintptr_t;

/// Finds out whether all work in a span of time went to one stream, without knowing which arrays
/// that work touched.
class StreamLog {
 public:
  struct Mark {
    StreamKey stream;
    uint64_t switches;
  };

  /// Call it before queueing work.
  void note(StreamKey stream) {
    if (latest_.load() == stream) return;
    latest_.store(stream);
    ++switches_;
  }

  Mark mark(StreamKey stream) {
    note(stream);
    const uint64_t switches = switches_.load();
    // If another thread came in between, give a count that is already out of date.
    return {stream, latest_.load() == stream ? switches : switches - 1};
  }

  bool only_stream_since(Mark mark) const { return switches_.load() == mark.switches; }

 private:
  std::atomic<StreamKey> latest_{0};
  std::atomic<uint64_t> switches_{0};
};

/// Memory is released while queued work may still use it. If all that work is on one stream, the
/// same stream may have the memory at once. Any other reuse must follow a wait for the device: an
/// event would cost a driver call at every release, and the stream may be gone by the next use.
/// Memory that a CUDA graph uses stays in the cache, out of reach, until that graph is gone.
///
/// Safe from any thread.
class MemoryPool {
 public:
  struct Block {
    void* memory;
    int64_t bytes;
    /// While in use, where it began. In the cache, the stream that may still use it.
    StreamLog::Mark mark;
    /// How many waits for the device had begun when it was released.
    uint64_t waits_before;
    /// The graphs that use it.
    std::vector<std::shared_ptr<Capture>> graphs;
    /// Whether the first of those also fills it, and so may use it again for something else.
    bool is_scratch_of_graph = false;
    /// In the cache, its part of the limit. What a graph holds has none.
    int64_t counted_bytes = 0;
  };
  using Blocks = std::multimap<uintptr_t, Block>;
  /// Owns its place in the cache, so that a release allocates nothing.
  using Lease = Blocks::node_type;

  MemoryPool(int device_id, StreamLog& log, int64_t device_bytes);

  /// For work on `stream` alone. Empty if the device is full even without the cache.
  Lease acquire(int64_t bytes, StreamKey stream, const std::shared_ptr<Capture>& capture);
  void release(Lease lease) noexcept;

  /// For an array, which work on any stream may use. Null if the device is full.
  void* acquire_shared(int64_t bytes, StreamKey stream, const std::shared_ptr<Capture>& capture);
  void release_shared(void* memory) noexcept;
  /// If `address` is in such an array, keeps its memory for the graph.
  void hold(const void* address, const std::shared_ptr<Capture>& capture);

  /// Waits for the device and hands the cache back to the driver.
  void trim();

  /// Afterwards any stream may have any of the memory that was cached.
  void wait_for_device();

 private:
  /// Whether many blocks of this size only need a wait to be free.
  bool has_piled_up(int64_t bytes);
  /// Takes a block that is idle or was last used on `stream`.
  Lease take_cached(int64_t bytes, StreamKey stream, const Capture* capture);
  /// Without `may_wait`, nothing is given up to make room.
  Lease allocate(int64_t bytes, bool may_wait);

  const int device_id_;
  StreamLog& log_;
  const int64_t device_bytes_;

  std::mutex mutex_;
  Blocks cached_;  ///< By size.
  Blocks shared_;  ///< By address.
  int64_t cached_bytes_ = 0;
  uint64_t waits_begun_ = 0;
  uint64_t last_wait_done_ = 0;
};

}  // namespace tulle::runtime::cuda
