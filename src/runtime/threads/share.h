// One thread's part of a parallel loop.
#pragma once

#include <atomic>
#include <cstdint>

#include "tulle/runtime/threads.h"

namespace tulle::runtime {

/// A contiguous range of iterations that any thread may claim chunks of. It is also its owner's
/// mailbox: all that a worker needs arrives in the one cache line that it spins on.
///
/// Nothing but `state_` is read before a claim succeeds, and a claimed chunk keeps the loop from
/// ending. So a thread that comes late finds nothing, and nobody has to wait for it.
class alignas(128) Share {  // Two lines, because x86 prefetches them in pairs.
 public:
  struct Loop {
    uint32_t number;  ///< Differs from that of the loop before.
    int threads;
    RangeTask task;
    void* closure;
    uint32_t float_mode;
  };

  struct alignas(8) State {
    uint32_t loop;
    uint16_t threads;
    uint8_t front;  ///< The unclaimed units are [front, back).
    uint8_t back;
  };

  /// The owner works from the front and thieves from the back, so that what a thread ran last time
  /// is mostly what it runs next time.
  enum class End : uint8_t { kFront, kBack };

  /// Offers `length` > 0 iterations. Requires that the previous ones are finished.
  void post(const Loop& loop, int64_t begin, uint64_t length);

  /// Offers part `part` of [begin, end), which is cut into loop.threads parts of equal length.
  void post_part(const Loop& loop, uint64_t part, int64_t begin, int64_t end);

  /// Claims and runs chunks of loop number `loop` until none is left to claim.
  void drain(uint32_t loop, End end);

  State state() const { return state_.load(std::memory_order_acquire); }
  bool finished() const { return unfinished_.load(std::memory_order_acquire) == 0; }

 private:
  int64_t iteration_at(int unit) const;

  std::atomic<State> state_{State{}};
  std::atomic<int> unfinished_{0};  ///< In units.
  uint32_t float_mode_ = 0;
  RangeTask task_ = nullptr;
  void* closure_ = nullptr;
  int64_t begin_ = 0;
  uint64_t unit_length_ = 0;
  int longer_units_ = 0;  ///< The first so many have one iteration more.
};

}  // namespace tulle::runtime
