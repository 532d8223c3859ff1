#include "runtime/cuda/memory_pool.h"

#if TULLE_USE_CUDA

#include <algorithm>
#include <functional>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/gpu.h"
#include "runtime/reuse/reclaim.h"

namespace tulle::runtime::cuda {
namespace {

/// Marks a block that work on several streams may still use.
constexpr StreamKey kSeveralStreams = 0;

/// So many of those, of one size, are worth a wait for the device.
constexpr int kMostWaiting = 32;

/// A kernel may read element 0 of an empty array, also as a vector.
constexpr int64_t kEmptyBlockBytes = 64;

/// The driver's unit of allocation.
constexpr int64_t kGranule = 512;

/// The cache is emptied when it outgrows this part of the device, which other libraries need too.
constexpr int64_t kCacheShare = 4;

int64_t footprint(const MemoryPool::Block& block) { return std::max(block.bytes, kGranule); }

/// Also forgets the graphs that are gone.
bool is_held(MemoryPool::Block& block) {
  auto& graphs = block.graphs;
  if (!graphs.empty() && graphs[0]->is_over()) block.is_scratch_of_graph = false;
  graphs.erase(std::remove_if(graphs.begin(), graphs.end(), std::mem_fn(&Capture::is_over)),
               graphs.end());
  return !graphs.empty();
}

}  // namespace

MemoryPool::MemoryPool(int device_id, StreamLog& log, int64_t device_bytes)
    : device_id_(device_id), log_(log), device_bytes_(device_bytes) {}

MemoryPool::Lease MemoryPool::acquire(int64_t bytes, StreamKey stream,
                                      const std::shared_ptr<Capture>& capture) {
  Lease lease = take_cached(bytes, stream, capture.get());
  if (!lease && !capture && has_piled_up(bytes)) {
    wait_for_device();
    lease = take_cached(bytes, stream, nullptr);
  }
  if (!lease) lease = allocate(bytes, !capture);
  if (!lease) return lease;
  Block& block = lease.mapped();
  block.mark.stream = stream;
  block.is_scratch_of_graph = capture != nullptr;
  if (capture) block.graphs = {capture};
  return lease;
}

void MemoryPool::release(Lease lease) noexcept {
  clean_up([&] {
    Block& block = lease.mapped();
    lease.key() = block.bytes;
    std::unique_lock lock(mutex_);
    block.waits_before = waits_begun_;
    block.counted_bytes = block.graphs.empty() ? footprint(block) : 0;
    cached_bytes_ += block.counted_bytes;
    const bool is_full = block.counted_bytes > 0 && cached_bytes_ > device_bytes_ / kCacheShare;
    cached_.insert(std::move(lease));
    lock.unlock();
    if (is_full) trim();
  });
}

void* MemoryPool::acquire_shared(int64_t bytes, StreamKey stream,
                                 const std::shared_ptr<Capture>& capture) {
  Lease lease = acquire(bytes, stream, capture);
  if (!lease) return nullptr;
  void* memory = lease.mapped().memory;
  lease.mapped().mark = log_.mark(stream);
  lease.key() = reinterpret_cast<uintptr_t>(memory);
  const std::lock_guard lock(mutex_);
  shared_.insert(std::move(lease));
  return memory;
}

void MemoryPool::release_shared(void* memory) noexcept {
  clean_up([&] {
    std::unique_lock lock(mutex_);
    Lease lease = shared_.extract(reinterpret_cast<uintptr_t>(memory));
    lock.unlock();
    StreamLog::Mark& mark = lease.mapped().mark;
    if (!log_.only_stream_since(mark)) mark.stream = kSeveralStreams;
    release(std::move(lease));
  });
}

void MemoryPool::hold(const void* address, const std::shared_ptr<Capture>& capture) {
  const auto place = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  const auto after = shared_.upper_bound(place);
  if (after == shared_.begin()) return;
  auto& [start, block] = *std::prev(after);
  if (place - start >= static_cast<uintptr_t>(block.bytes)) return;
  if (!is_held(block) || std::count(block.graphs.begin(), block.graphs.end(), capture) == 0)
    block.graphs.push_back(capture);
}

void MemoryPool::trim() {
  const ContextScope scope(Gpu::of(Device::cuda(device_id_)).context());
  Blocks blocks;
  {
    const std::lock_guard lock(mutex_);
    for (auto it = cached_.begin(); it != cached_.end();) {
      const auto block = it++;
      if (!is_held(block->second)) blocks.insert(cached_.extract(block));
    }
    cached_bytes_ = 0;
  }
  wait_for_device();
  for (const auto& [bytes, block] : blocks) {
    check(driver().cuMemFree(device_pointer(block.memory)), "free GPU memory");
  }
}

void MemoryPool::wait_for_device() {
  const ContextScope scope(Gpu::of(Device::cuda(device_id_)).context());
  std::unique_lock lock(mutex_);
  const uint64_t wait = ++waits_begun_;
  lock.unlock();
  check(driver().cuCtxSynchronize(), "wait for the GPU");
  lock.lock();
  last_wait_done_ = std::max(last_wait_done_, wait);
}

bool MemoryPool::has_piled_up(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = cached_.equal_range(bytes == 0 ? kEmptyBlockBytes : bytes);
  return std::count_if(first, last, [](const auto& cached) {
           return cached.second.mark.stream == kSeveralStreams && cached.second.graphs.empty();
         }) >= kMostWaiting;
}

MemoryPool::Lease MemoryPool::take_cached(int64_t bytes, StreamKey stream, const Capture* capture) {
  const auto least = static_cast<uintptr_t>(bytes == 0 ? kEmptyBlockBytes : bytes);
  const uintptr_t most = least + least / 4;
  const std::lock_guard lock(mutex_);
  for (auto it = cached_.lower_bound(least); it != cached_.end() && it->first <= most; ++it) {
    Block& block = it->second;
    const bool is_in_order = block.mark.stream == stream;
    // A graph may run on any stream, so it takes only what is idle or its own.
    const bool is_free =
        is_held(block)
            ? is_in_order && block.is_scratch_of_graph && block.graphs.size() == 1 &&
                  block.graphs[0].get() == capture
            : (is_in_order && capture == nullptr) || block.waits_before < last_wait_done_;
    if (!is_free) continue;
    cached_bytes_ -= block.counted_bytes;
    return cached_.extract(it);
  }
  return {};
}

// Sizes are not rounded up, so that memory checkers see where an array ends.
MemoryPool::Lease MemoryPool::allocate(int64_t bytes, bool may_wait) {
  if (bytes < 0 || bytes > device_bytes_) return {};
  if (bytes == 0) bytes = kEmptyBlockBytes;
  Blocks place;
  Lease lease = place.extract(place.emplace(0, Block{nullptr, bytes, {}, 0}));
  const ContextScope scope(Gpu::of(Device::cuda(device_id_)).context());
  const RelaxedCaptures relaxed;
  CUdeviceptr memory = 0;
  CUresult status = driver().cuMemAlloc(&memory, bytes);
  // The cache goes first, and then kept results, which pass through it.
  for (bool may_fit = may_wait; status == CUDA_ERROR_OUT_OF_MEMORY && may_fit;) {
    trim();
    status = driver().cuMemAlloc(&memory, bytes);
    may_fit = status == CUDA_ERROR_OUT_OF_MEMORY && reclaim(Device::cuda(device_id_), bytes);
  }
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return {};
  check(status, "allocate GPU memory");
  lease.mapped().memory = reinterpret_cast<void*>(memory);
  return lease;
}

}  // namespace tulle::runtime::cuda

#endif
