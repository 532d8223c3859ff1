// What a thread needs to queue work on a GPU: its context, its stream and scratch memory.
#pragma once

#if TULLE_USE_CUDA

#include <cstdint>
#include <optional>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/gpu.h"
#include "tulle/runtime/stream.h"

namespace tulle::runtime::cuda {

/// Makes a GPU's primary context current while it lives. Sessions nest, and an inner one costs
/// next to nothing, so an extern function opens its own: `Session session(device_of(tensor))`.
class Session {
 public:
  /// Throws ValueError, with the reason, if `device` is no GPU of this machine.
  explicit Session(Device device);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  Gpu& gpu() const { return gpu_; }
  Device device() const { return gpu_.device(); }
  /// This thread's current stream on the device; null is the legacy default stream.
  CUstream stream() const { return stream_; }
  StreamKey stream_key() const { return key_; }

  /// Null unless the stream is being captured.
  const std::shared_ptr<Capture>& capture() const { return capture_; }

  /// Call it for the memory that queued work uses, which a graph has to keep. Any other number
  /// does no harm.
  void uses(const void* address) const {
    if (capture_) gpu_.pool().hold(address, capture_);
  }
  /// Calls refuse_in_capture if the stream is being captured.
  void expect_no_capture(const char* action) const;
  /// Waits for the stream.
  void wait() const;

 private:
  Gpu& gpu_;
  ContextScope context_;
  CUstream stream_;
  StreamKey key_;
  std::shared_ptr<Capture> capture_;
  std::optional<RelaxedCaptures> relaxed_;
};

/// Uninitialised, 256-byte aligned device memory for work on the session's stream. It may end as
/// soon as that work is queued. Once warm, it costs no
/// allocation and no driver call.
class Scratch {
 public:
  /// Never empty. Throws MemoryError, which says that the memory was for `purpose`.
  Scratch(const Session& session, int64_t bytes, const char* purpose);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  void* data() const { return block_.mapped().memory; }

 private:
  MemoryPool& pool_;
  MemoryPool::Lease block_;
};

/// Throws ValueError. `action` completes "cannot ...".
[[noreturn]] void refuse_in_capture(const char* action);

CUstream to_handle(Stream stream);
StreamKey to_key(Stream stream);

}  // namespace tulle::runtime::cuda

#endif
