// Passes over all elements of an array, in chunks that the threads share.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/arrays/host_memory.h"
#include "runtime/arrays/layout.h"
#include "runtime/reuse/digest.h"
#include "tulle/base/error.h"
#include "tulle/runtime/reuse.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {
namespace {

/// Stored traces hold fingerprints, so this is part of their format.
constexpr int64_t kChunkBytes = int64_t{256} << 10;

/// Waking a thread takes about as long as hashing this many chunks.
constexpr int64_t kChunksPerThread = 2;

auto widest_digest() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return digest_avx512;
  if (__builtin_cpu_supports("avx2")) return digest_avx2;
#endif
  return digest;
}

/// The bytes of an array on the host, in row-major order.
class Chunks {
 public:
  explicit Chunks(const NDArray& array) : array_(array), unit_(array.dtype().bytes()) {
    if (__builtin_mul_overflow(array.size(), unit_, &bytes_)) {
      throw MemoryError("an array of ", format_layout(array.tensor()), " is too large to read");
    }
  }

  int64_t count() const { return bytes_ / kChunkBytes + (bytes_ % kChunkBytes != 0 ? 1 : 0); }
  int64_t bytes(int64_t chunk) const { return std::min(kChunkBytes, bytes_ - chunk * kChunkBytes); }

  template <typename Body>
  void in_parallel(Body body) const {
    const int64_t threads = std::min<int64_t>(count() / kChunksPerThread, kMaxThreads);
    parallel_for(0, count(), body, static_cast<int>(threads));
  }

  /// For an array that is not compact, and so has an axis.
  void gather(int64_t chunk, char* to) const {
    const int64_t length = array_.shape().back();
    const int64_t step = stride_of(array_.tensor(), array_.rank() - 1) * unit_;
    int64_t position = chunk * kChunkBytes / unit_;
    for (const int64_t end = position + bytes(chunk) / unit_; position < end;) {
      const int64_t run = std::min(length - position % length, end - position);
      copy_run(address(position), step, run, to);
      position += run;
      to += run * unit_;
    }
  }

 private:
  const char* address(int64_t position) const {
    int64_t offset = 0;
    for (int axis = array_.rank() - 1; axis >= 0; --axis) {
      offset += position % array_.shape()[axis] * stride_of(array_.tensor(), axis);
      position /= array_.shape()[axis];
    }
    return array_.data<const char>() + offset * unit_;
  }

  template <int kUnit>
  static void copy_each(const char* from, int64_t step, int64_t count, char* to) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kUnit, from + i * step, kUnit);
  }

  void copy_run(const char* from, int64_t step, int64_t count, char* to) const {
    if (step == unit_) return static_cast<void>(std::memcpy(to, from, count * unit_));
    switch (unit_) {
      case 1: return copy_each<1>(from, step, count, to);
      case 2: return copy_each<2>(from, step, count, to);
      case 4: return copy_each<4>(from, step, count, to);
      case 8: return copy_each<8>(from, step, count, to);
      default: return copy_each<DataType::kMostBytes>(from, step, count, to);
    }
  }

  const NDArray& array_;
  int64_t unit_;
  int64_t bytes_ = 0;
};

}  // namespace

Fingerprint fingerprint(const NDArray& array) {
  if (!array.device().is_cpu()) return fingerprint(array.copy(Device::cpu()));
  const auto hash = widest_digest();
  const Chunks chunks(array);
  const bool is_compact = array.is_compact();
  std::vector<Fingerprint> digests(chunks.count());
  std::atomic<bool> failed{false};
  chunks.in_parallel([&](int64_t begin, int64_t end) {
    const std::unique_ptr<char, void (*)(void*)> buffer(
        is_compact ? nullptr : static_cast<char*>(allocate_host(chunks.bytes(0))), free_host);
    if (!is_compact && !buffer) return failed.store(true);
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      if (buffer) chunks.gather(chunk, buffer.get());
      const char* data = buffer ? buffer.get() : array.data<const char>() + chunk * kChunkBytes;
      hash(data, chunks.bytes(chunk), digests[chunk].data());
    }
  });
  if (failed) throw MemoryError("cannot allocate ", chunks.bytes(0), " bytes for a fingerprint");
  Fingerprint result{};
  hash(digests.data(), digests.size() * sizeof(Fingerprint), result.data());
  return result;
}

void copy_in_parallel(const NDArray& source, const NDArray& destination) {
  const auto is_plain = [](const NDArray& array) {
    return array.device().is_cpu() && array.is_compact();
  };
  if (!is_plain(source) || !is_plain(destination) || source.shape() != destination.shape() ||
      source.dtype() != destination.dtype() || destination.access() == Access::kReadOnly) {
    return destination.copy_from(source);
  }
  const Chunks chunks(source);
  chunks.in_parallel([&](int64_t begin, int64_t end) {
    const int64_t offset = begin * kChunkBytes;
    std::memcpy(destination.data<char>() + offset, source.data<const char>() + offset,
                (end - 1 - begin) * kChunkBytes + chunks.bytes(end - 1));
  });
}

}  // namespace tulle::runtime
