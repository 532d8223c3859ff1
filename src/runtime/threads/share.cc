#include "runtime/threads/share.h"

#include <algorithm>

#include "runtime/threads/processor.h"

namespace tulle::runtime {
namespace {

// A share is cut into units, and each claim takes a quarter of those left: 13 claims at most, the
// last ones small enough that the threads finish together.
constexpr uint64_t kMaxUnits = 32;
constexpr int kClaimDivisor = 4;

static_assert(std::atomic<Share::State>::is_always_lock_free);

}  // namespace

void Share::post(const Loop& loop, int64_t begin, uint64_t length) {
  const auto units = static_cast<uint8_t>(std::min(length, kMaxUnits));
  float_mode_ = loop.float_mode;
  task_ = loop.task;
  closure_ = loop.closure;
  begin_ = begin;
  unit_length_ = length / units;
  longer_units_ = static_cast<int>(length % units);
  unfinished_.store(units, std::memory_order_relaxed);
  state_.store({loop.number, static_cast<uint16_t>(loop.threads), 0, units},
               std::memory_order_release);
}

void Share::post_part(const Loop& loop, uint64_t part, int64_t begin, int64_t end) {
  const uint64_t iterations = static_cast<uint64_t>(end) - static_cast<uint64_t>(begin);
  const uint64_t length = iterations / loop.threads;
  const uint64_t longer = iterations % loop.threads;
  const auto first = static_cast<int64_t>(begin + part * length + std::min(part, longer));
  post(loop, first, length + (part < longer));
}

void Share::drain(uint32_t loop, End end) {
  int done = 0;
  State seen = state_.load(std::memory_order_relaxed);
  while (seen.loop == loop && seen.front < seen.back) {
    const int units = std::max((seen.back - seen.front) / kClaimDivisor, 1);
    const int first = end == End::kFront ? seen.front : seen.back - units;
    State left = seen;
    end == End::kFront ? left.front += units : left.back -= units;
    if (!state_.compare_exchange_weak(seen, left, std::memory_order_acquire,
                                      std::memory_order_relaxed)) {
      continue;
    }
    // Otherwise the result's bits would depend on which thread got the chunk.
    if (done == 0 && float_mode() != float_mode_) set_float_mode(float_mode_);
    task_(closure_, iteration_at(first), iteration_at(first + units));
    done += units;
    seen = left;
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

int64_t Share::iteration_at(int unit) const {
  return static_cast<int64_t>(begin_ + unit * unit_length_ + std::min(unit, longer_units_));
}

}  // namespace tulle::runtime
