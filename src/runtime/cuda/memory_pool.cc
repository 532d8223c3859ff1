#include "runtime/cuda/memory_pool.h"

#if TULLE_USE_CUDA

#include <algorithm>

#include "runtime/cuda/gpu.h"
#include "runtime/reuse/reclaim.h"

namespace tulle::runtime::cuda {
namespace {

/// Marks a block that work on several streams may still use.
constexpr StreamKey kSeveralStreams = 0;

/// A kernel may read element 0 of an empty array, also as a vector.
constexpr int64_t kEmptyBlockBytes = 64;

/// The driver's unit of allocation.
constexpr int64_t kGranule = 512;

/// The cache is emptied when it outgrows this part of the device, which other libraries need too.
constexpr int64_t kCacheShare = 4;

int64_t footprint(const MemoryPool::Block& block) { return std::max(block.bytes, kGranule); }

}  // namespace

MemoryPool::MemoryPool(int device_id, StreamLog& log, int64_t device_bytes)
    : device_id_(device_id), log_(log), device_bytes_(device_bytes) {}

MemoryPool::Lease MemoryPool::acquire(int64_t bytes, StreamKey stream) {
  Lease lease = take_cached(bytes, stream);
  if (!lease) lease = allocate(bytes);
  if (lease) lease.mapped().mark.stream = stream;
  return lease;
}

void MemoryPool::release(Lease lease) noexcept {
  clean_up([&] {
    Block& block = lease.mapped();
    lease.key() = block.bytes;
    std::unique_lock lock(mutex_);
    block.waits_before = waits_begun_;
    cached_bytes_ += footprint(block);
    cached_.insert(std::move(lease));
    if (cached_bytes_ <= device_bytes_ / kCacheShare) return;
    lock.unlock();
    trim();
  });
}

void* MemoryPool::acquire_shared(int64_t bytes, StreamKey stream) {
  Lease lease = take_cached(bytes, stream);
  if (!lease) {
    // Waiting is no slower than allocating, and keeps such blocks from piling up.
    lease = take_cached(bytes, kSeveralStreams);
    if (lease) wait_for_device();
  }
  if (!lease) lease = allocate(bytes);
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

void MemoryPool::trim() {
  const ContextScope scope(Gpu::of(Device::cuda(device_id_)).context());
  Blocks blocks;
  {
    const std::lock_guard lock(mutex_);
    blocks.swap(cached_);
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

MemoryPool::Lease MemoryPool::take_cached(int64_t bytes, StreamKey stream) {
  const auto least = static_cast<uintptr_t>(bytes == 0 ? kEmptyBlockBytes : bytes);
  const uintptr_t most = least + least / 4;
  const std::lock_guard lock(mutex_);
  for (auto it = cached_.lower_bound(least); it != cached_.end() && it->first <= most; ++it) {
    const Block& block = it->second;
    if (block.mark.stream != stream && block.waits_before >= last_wait_done_) continue;
    cached_bytes_ -= footprint(block);
    return cached_.extract(it);
  }
  return {};
}

// Sizes are not rounded up, so that memory checkers see where an array ends.
MemoryPool::Lease MemoryPool::allocate(int64_t bytes) {
  if (bytes < 0 || bytes > device_bytes_) return {};
  if (bytes == 0) bytes = kEmptyBlockBytes;
  Blocks place;
  Lease lease = place.extract(place.emplace(0, Block{nullptr, bytes, {}, 0}));
  const ContextScope scope(Gpu::of(Device::cuda(device_id_)).context());
  CUdeviceptr memory = 0;
  CUresult status = driver().cuMemAlloc(&memory, bytes);
  // The cache goes first, and then kept results, which pass through it.
  for (bool may_fit = true; status == CUDA_ERROR_OUT_OF_MEMORY && may_fit;) {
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
