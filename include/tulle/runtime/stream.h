// The CUDA stream that a thread's calls and copies are queued on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tulle/runtime/device.h"

namespace tulle::runtime {

/// The bits of a CUstream or cudaStream_t. Its maker owns it; Tulle creates no streams.
using Stream = uintptr_t;

/// The default. The handle 0 means the same.
constexpr Stream kLegacyStream = 1;
constexpr Stream kPerThreadStream = 2;

/// Set by this thread's innermost StreamScope for `device`, if there is one.
std::optional<Stream> chosen_stream(Device device);

/// Never 0.
inline Stream current_stream(Device device) {
  return chosen_stream(device).value_or(kLegacyStream);
}

/// While it lives, this thread's work on `device` goes to `stream`. As everywhere in CUDA, work on
/// different streams has no order unless it is given one.
class StreamScope {
 public:
  StreamScope(Device device, Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Device device_;
  std::optional<Stream> outer_;
};

/// The same without a scope. It returns the earlier choice.
std::optional<Stream> choose_stream(Device device, std::optional<Stream> stream);

/// Makes what is queued on `later` from now on wait for what is on `earlier` now. The host does
/// not wait.
void order_streams(Device device, Stream earlier, Stream later);

/// The same where only Tulle will use its arrays on `later`, so that their memory is reused sooner.
void follow_stream(Device device, Stream earlier, Stream later);

/// The end of the work that fills an array which then never changes. Any stream can wait for it,
/// and the host need not.
class Arrival {
 public:
  /// Of work that is complete.
  Arrival() = default;
  /// Of what is on the current stream of `device` now.
  explicit Arrival(Device device);

  /// The same for an array that is made from this one's and kept with it. Throws ValueError if
  /// only that work is being captured, since it then has not run.
  Arrival after(Device device) const;
  /// Makes the current stream wait. Throws ValueError outside the capture that has the work.
  void await() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Waits for the current stream.
void synchronize_stream(Device device);

/// Wraps the owner of another library's GPU memory, so that it is not given up while Tulle's work
/// may still use it. That takes a wait, unless all the work went to `reused_on`, the stream in
/// whose order the library reuses the memory.
std::shared_ptr<void> outlast_queued_work(std::shared_ptr<void> owner, Device device,
                                          std::optional<Stream> reused_on = {});

}  // namespace tulle::runtime
