// A point in a stream that the host or another stream can wait for.
#pragma once

#if TULLE_USE_CUDA

#include "runtime/cuda/driver.h"

namespace tulle::runtime::cuda {

/// All its calls but the destructor need the same context to be current.
class Event {
 public:
  explicit Event(CUevent_flags flags) {
    check(driver().cuEventCreate(&handle_, flags), "create an event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() {
    clean_up([this] { check(driver().cuEventDestroy(handle_), "destroy an event"); });
  }

  void record(CUstream stream) {
    check(driver().cuEventRecord(handle_, stream), "record an event");
  }

  /// Spins, unless the event was made with CU_EVENT_BLOCKING_SYNC.
  void wait() const { check(driver().cuEventSynchronize(handle_), "wait for the GPU"); }

  bool is_complete() const {
    const CUresult status = driver().cuEventQuery(handle_);
    if (status != CUDA_ERROR_NOT_READY) check(status, "query an event");
    return status == CUDA_SUCCESS;
  }

  void precede(CUstream stream) const {
    check(driver().cuStreamWaitEvent(stream, handle_, 0), "order two streams");
  }

  /// Both events must be complete.
  double seconds_since(const Event& start) const {
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start.handle_, handle_), "read the timer");
    return milliseconds / 1e3;
  }

 private:
  CUevent handle_ = nullptr;
};

}  // namespace tulle::runtime::cuda

#endif
