// A stream that is being captured records its work in a CUDA graph, which runs it later, any number
// of times and on any stream. So nothing can be waited for, and all memory must outlast the graph.
#pragma once

#if TULLE_USE_CUDA

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cuda/driver.h"

namespace tulle::runtime::cuda {

/// One capture, and then its graph.
class Capture {
 public:
  /// Null unless `stream`, of the current context, is being captured.
  static std::shared_ptr<Capture> of(CUstream stream);

  /// Whether the graph and all its instances are gone, and their work is done.
  bool is_over() const { return is_over_; }
  /// Keeps `owner` at least until then.
  void keep(std::shared_ptr<void> owner);

 private:
  std::atomic<bool> is_over_{false};
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> owners_;
};

/// While it lives, this thread may allocate and load code without spoiling anyone's capture.
class RelaxedCaptures {
 public:
  RelaxedCaptures();
  RelaxedCaptures(const RelaxedCaptures&) = delete;
  RelaxedCaptures& operator=(const RelaxedCaptures&) = delete;
  ~RelaxedCaptures();

 private:
  CUstreamCaptureMode outer_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace tulle::runtime::cuda

#endif
