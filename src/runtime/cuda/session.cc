#include "runtime/cuda/session.h"

#if TULLE_USE_CUDA

#include "tulle/base/error.h"

namespace tulle::runtime::cuda {

CUstream to_handle(Stream stream) {
  return stream == kLegacyStream ? nullptr : reinterpret_cast<CUstream>(stream);
}

StreamKey to_key(Stream stream) {
  if (stream != kPerThreadStream) return stream == 0 ? kLegacyStream : stream;
  // No handle is odd.
  static std::atomic<StreamKey> next{3};
  thread_local const StreamKey key = next.fetch_add(2);
  return key;
}

Session::Session(Device device) : gpu_(Gpu::of(device)), context_(gpu_.context()) {
  const Stream stream = current_stream(device);
  stream_ = to_handle(stream);
  key_ = to_key(stream);
  gpu_.stream_log().note(key_);
  capture_ = Capture::of(stream_);
  if (capture_) relaxed_.emplace();
}

void refuse_in_capture(const char* action) {
  throw ValueError("cannot ", action,
                   " while a CUDA graph is captured. Make each call once before ",
                   "the capture, and keep out of it the calls that check indices, make a pattern ",
                   "or use the host's arrays.");
}

void Session::expect_no_capture(const char* action) const {
  if (capture_) refuse_in_capture(action);
}

void Session::wait() const {
  expect_no_capture("wait for the GPU");
  check(driver().cuStreamSynchronize(stream_), "wait for the GPU");
}

Scratch::Scratch(const Session& session, int64_t bytes, const char* purpose)
    : pool_(session.gpu().pool()),
      block_(pool_.acquire(bytes, session.stream_key(), session.capture())) {
  if (block_) return;
  throw MemoryError("cannot allocate ", bytes, " bytes on ", session.device().name(), " for ",
                    purpose);
}

Scratch::~Scratch() { pool_.release(std::move(block_)); }

}  // namespace tulle::runtime::cuda

#endif
