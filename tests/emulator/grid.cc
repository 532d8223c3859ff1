#include "grid.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "fiber.h"
#include "memory.h"
#include "support.h"
#include "tensor_core.h"

extern "C" {
tulle::emulator::Dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) unsigned char tulle_shared[tulle::emulator::kMaxSharedBytes];
}

namespace tulle::emulator {
namespace {

/// A GPU thread may have 512 KiB of local memory.
constexpr size_t kStackBytes = 1 << 20;
constexpr size_t kStackGuard = 64 << 10;

enum class Wait { kNothing, kBlockBarrier, kWarpBarrier, kShuffle, kVote, kTiles, kEnded };

const char* name_of(Wait wait) {
  switch (wait) {
    case Wait::kBlockBarrier: return "__syncthreads";
    case Wait::kWarpBarrier: return "__syncwarp";
    case Wait::kShuffle: return "__shfl_xor_sync";
    case Wait::kTiles: return "mma.sync";
    default: return "__any_sync";
  }
}

struct Thread {
  Dim3 index;
  Wait wait;
  Fiber* fiber;  ///< Null until it starts.
  const void* barrier_site;
  uint32_t mask;
  int source_lane;
  uint64_t offered;
  uint64_t received;
};

Dim3 unflatten(uint64_t index, Dim3 shape) {
  return {static_cast<unsigned>(index % shape.x), static_cast<unsigned>(index / shape.x % shape.y),
          static_cast<unsigned>(index / shape.x / shape.y)};
}

std::string show(Dim3 index) { return text("(", index.x, ", ", index.y, ", ", index.z, ")"); }

/// A thread that ends hands its fiber to the next one, so only waiting costs a switch.
class Scheduler {
 public:
  void run(const Grid& grid, const Order& order) {
    grid_ = &grid;
    order_ = order;
    gridDim = grid.blocks;
    blockDim = grid.threads;
    thread_count_ = static_cast<int>(grid.threads.count());
    for (int t = 0; t < thread_count_; ++t) threads_[t].index = unflatten(t, grid.threads);
    idle_.clear();
    for (int f = kMaxThreads - 1; f >= 0; --f) idle_.push_back(&fibers_[f]);
    failure_.reset();

    blocks_ = order_->walk(grid.blocks.count());
    start_block();
    advance();
    host_.switch_to(fiber_of_current());
    if (failure_) throw Refusal<CUresult>(*failure_);
  }

  bool block_barrier(const void* site, bool predicate) {
    current_->barrier_site = site;
    current_->offered = predicate;
    current_->wait = Wait::kBlockBarrier;
    ++at_barrier_;
    return suspend();
  }

  uint64_t warp_operation(Wait operation, uint32_t mask, uint64_t value, int distance) {
    const int lane = thread_number() % kWarpSize;
    if ((mask >> lane & 1) == 0) {
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
            text("is not in the mask 0x", std::hex, mask, " of its own ", name_of(operation)));
    }
    current_->wait = operation;
    current_->mask = mask & lanes_;
    current_->offered = value;
    current_->source_lane = (lane ^ distance) % kWarpSize;
    waiting_ |= 1u << lane;
    if ((current_->mask & ~waiting_) == 0) complete(operation, current_->mask);
    return suspend();
  }

  void tile_product(const Fragments& own) {
    if (lanes_ != ~0u) fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "runs mma.sync in a partial warp");
    fragments_.at(thread_number() % kWarpSize) = own;
    warp_operation(Wait::kTiles, ~0u, 0, 0);
  }

  void record(Access access, uint64_t offset, uint64_t size) {
    if (const auto rival = races_.record(thread_number(), access, offset, size)) {
      fault(CUDA_ERROR_LAUNCH_FAILED,
            text(access == Access::kRead ? "reads" : "writes", " shared memory at byte ", offset,
                 ", which thread ", show(threads_[rival->thread].index),
                 rival->access == Access::kRead ? " read" : " wrote", " with no barrier between"));
    }
  }

  [[noreturn]] void fault(CUresult status, const std::string& what) {
    failure_ = {status, text("thread ", show(threadIdx), " of block ", show(blockIdx), " ", what)};
    leave_for(host_);
  }

 private:
  static void work();

  int thread_number() const { return static_cast<int>(current_ - threads_); }
  Thread& in_lane(int lane) { return threads_[warp_ * kWarpSize + lane]; }
  int warp_count() const { return (thread_count_ + kWarpSize - 1) / kWarpSize; }

  void start_block() {
    blockIdx = unflatten(blocks_.take(), grid_->blocks);
    std::memset(tulle_shared, kPoison, grid_->shared_bytes);
    for (int t = 0; t < thread_count_; ++t) threads_[t].fiber = nullptr;
    start_round();
  }

  /// A round takes every warp from one block barrier to the next.
  void start_round() {
    for (int t = 0; t < thread_count_; ++t) threads_[t].wait = Wait::kNothing;
    races_.block_barrier();
    warps_ = order_->walk(warp_count());
    at_barrier_ = 0;
    ready_ = waiting_ = 0;
  }

  /// Makes the next thread current. Returns false at the end of the grid.
  bool advance() {
    while (ready_ == 0) {
      if (waiting_ != 0) fault_stuck_warp();
      if (!warps_.is_over()) {
        warp_ = static_cast<int>(warps_.take());
        ready_ = lanes_ = ~0u >> std::max(0, (warp_ + 1) * kWarpSize - thread_count_);
      } else if (at_barrier_ != 0) {
        pass_barrier();
      } else if (!blocks_.is_over()) {
        start_block();
      } else {
        return false;
      }
    }
    const int lane = order_->pick(ready_);
    ready_ &= ~(1u << lane);
    current_ = &in_lane(lane);
    threadIdx = current_->index;
    return true;
  }

  void pass_barrier() {
    const auto waits = [](const Thread& thread) { return thread.wait == Wait::kBlockBarrier; };
    const Thread& first = *std::find_if(threads_, threads_ + thread_count_, waits);
    uint64_t any = 0;
    for (int t = 0; t < thread_count_; ++t) {
      if (!waits(threads_[t]) || threads_[t].barrier_site != first.barrier_site) {
        fault_unreached(first, threads_[t]);
      }
      any |= threads_[t].offered;
    }
    for (int t = 0; t < thread_count_; ++t) threads_[t].received = any;
    start_round();
  }

  /// Lets the lanes of `mask` go on, if they all wait for the same thing.
  void complete(Wait operation, uint32_t mask) {
    uint64_t any = 0;
    for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
      const Thread& thread = in_lane(__builtin_ctz(rest));
      if (thread.wait != operation || thread.mask != mask) return;
      any |= thread.offered;
    }
    for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
      Thread& thread = in_lane(__builtin_ctz(rest));
      thread.wait = Wait::kNothing;
      thread.received = any;
      if (operation == Wait::kShuffle) {
        // What comes from a lane outside the mask is undefined.
        const bool takes_part = mask >> thread.source_lane & 1;
        thread.received = takes_part ? in_lane(thread.source_lane).offered : ~uint64_t{0};
      }
    }
    if (operation == Wait::kTiles) multiply_tiles(fragments_);
    if (operation == Wait::kWarpBarrier) races_.warp_barrier(warp_, mask);
    waiting_ &= ~mask;
    ready_ |= mask;
  }

  [[noreturn]] void fault_stuck_warp() {
    const Thread& stuck = in_lane(__builtin_ctz(waiting_));
    for (uint32_t rest = stuck.mask;; rest &= rest - 1) {
      const Thread& other = in_lane(__builtin_ctz(rest));
      if (other.wait != stuck.wait || other.mask != stuck.mask) fault_unreached(stuck, other);
    }
  }

  [[noreturn]] void fault_unreached(const Thread& stuck, const Thread& absent) {
    threadIdx = stuck.index;
    fault(CUDA_ERROR_LAUNCH_FAILED,
          text("waits at a ", name_of(stuck.wait), " that thread ", show(absent.index),
               " does not reach: it ",
               absent.wait == Wait::kEnded ? "has ended"
                                           : text("waits at another ", name_of(absent.wait))));
  }

  Fiber& fiber_of_current() {
    if (!current_->fiber) {
      current_->fiber = idle_.back();
      idle_.pop_back();
      const size_t number = current_->fiber - fibers_;
      // Equal offsets would put the tops of all stacks in the same few cache sets.
      current_->fiber->prepare(work, reinterpret_cast<char*>(stacks().start) + number * kStackBytes,
                               kStackBytes - number % 64 * 576);
    }
    return *current_->fiber;
  }

  uint64_t suspend() {
    Thread& self = *current_;
    advance();
    if (current_ != &self) self.fiber->switch_to(fiber_of_current());
    return self.received;
  }

  [[noreturn]] void leave_for(Fiber& next) {
    abandoned_.switch_to(next);
    std::abort();
  }

  const Grid* grid_ = nullptr;
  std::optional<Order> order_;
  std::optional<Refusal<CUresult>> failure_;
  Order::Walk blocks_, warps_;

  Thread threads_[kMaxThreads] = {};
  int thread_count_ = 0;
  int at_barrier_ = 0;
  Thread* current_ = nullptr;

  int warp_ = 0;
  uint32_t lanes_ = 0;    ///< Those that the current warp has.
  uint32_t ready_ = 0;    ///< Those that can run.
  uint32_t waiting_ = 0;  ///< Those that wait for others of the warp.
  WarpFragments fragments_ = {};

  Fiber host_, abandoned_, fibers_[kMaxThreads];
  std::vector<Fiber*> idle_;
  RaceDetector races_;
};

Scheduler& scheduler = *new Scheduler;

void Scheduler::work() {
  Scheduler& self = scheduler;
  Fiber* const fiber = self.current_->fiber;
  do {
    self.current_->fiber = fiber;
    self.grid_->entry(self.grid_->parameters.data());
    self.current_->wait = Wait::kEnded;
    if (!self.advance()) self.leave_for(self.host_);
  } while (!self.current_->fiber);
  self.idle_.push_back(fiber);
  self.leave_for(*self.current_->fiber);
}

Range map_stacks() {
  constexpr size_t kBytes = kMaxThreads * kStackBytes;
  void* start = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "cannot map the threads' stacks");
  for (size_t offset = 0; offset < kBytes; offset += kStackBytes) {
    mprotect(static_cast<char*>(start) + offset, kStackGuard, PROT_NONE);
  }
  return {reinterpret_cast<uint64_t>(start), kBytes};
}

}  // namespace

void run_grid(const Grid& grid, const Order& order) { scheduler.run(grid, order); }

void fault(CUresult status, const std::string& what) { scheduler.fault(status, what); }

void record_shared_access(Access access, uint64_t offset, uint64_t size) {
  scheduler.record(access, offset, size);
}

Range stacks() {
  static const Range range = map_stacks();
  return range;
}

Range shared_memory() { return {reinterpret_cast<uint64_t>(tulle_shared), kMaxSharedBytes}; }

// The built-ins that device_prelude.h declares.
extern "C" {

void __syncthreads() { scheduler.block_barrier(__builtin_return_address(0), false); }

int __syncthreads_or(int predicate) {
  return scheduler.block_barrier(__builtin_return_address(0), predicate != 0);
}

void __syncwarp(unsigned mask) { scheduler.warp_operation(Wait::kWarpBarrier, mask, 0, 0); }

int __any_sync(unsigned mask, int predicate) {
  return scheduler.warp_operation(Wait::kVote, mask, predicate != 0, 0) != 0;
}

unsigned long long emulator_shuffle_xor(unsigned mask, unsigned long long bits, int distance) {
  return scheduler.warp_operation(Wait::kShuffle, mask, bits, distance);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the warp's last lane writes the sums.
void mma_m16n8k16(float* c, const unsigned* a, const unsigned* b, bool is_bfloat) {
  scheduler.tile_product({c, a, b, is_bfloat});
}

}  // extern "C"

}  // namespace tulle::emulator
