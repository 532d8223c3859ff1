// Orders streams against each other, against the host and against other libraries' allocators.
#if TULLE_USE_CUDA

#include "runtime/cuda/thread_state.h"
#include "tulle/base/error.h"
#include "tulle/runtime/stream.h"

namespace tulle::runtime {
namespace {

class Loan {
 public:
  Loan(std::shared_ptr<void> owner, Device device, std::optional<Stream> reused_on)
      : owner_(std::move(owner)), gpu_(cuda::Gpu::of(device)) {
    // A call with the library's arrays runs on its stream, unless another is chosen.
    const Stream stream = chosen_stream(device).value_or(reused_on.value_or(kLegacyStream));
    const cuda::ContextScope scope(gpu_.context());
    capture_ = cuda::Capture::of(cuda::to_handle(stream));
    mark_ = gpu_.stream_log().mark(cuda::to_key(stream));
    reused_in_order_ = reused_on && cuda::to_key(*reused_on) == mark_.stream;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    if (reused_in_order_ && gpu_.stream_log().only_stream_since(mark_)) return;
    cuda::clean_up(
        [this] { capture_ ? capture_->keep(std::move(owner_)) : gpu_.pool().wait_for_device(); });
  }

 private:
  std::shared_ptr<void> owner_;
  cuda::Gpu& gpu_;
  std::shared_ptr<cuda::Capture> capture_;
  cuda::StreamLog::Mark mark_{};
  bool reused_in_order_ = false;
};

}  // namespace

void follow_stream(Device device, Stream earlier, Stream later) {
  if (cuda::to_key(earlier) == cuda::to_key(later)) return;
  const cuda::ContextScope scope(cuda::Gpu::of(device).context());
  // A graph has no order with the work around its capture, and the legacy stream cannot join one.
  const bool is_captured = cuda::Capture::of(cuda::to_handle(earlier)) != nullptr;
  if (is_captured ? cuda::to_key(later) == kLegacyStream
                  : cuda::Capture::of(cuda::to_handle(later)) != nullptr) {
    return;
  }
  cuda::Event& event = cuda::ThreadState::of(device).hand_over;
  event.record(cuda::to_handle(earlier));
  event.precede(cuda::to_handle(later));
}

void order_streams(Device device, Stream earlier, Stream later) {
  // Whoever asks is about to use arrays on `later`, out of the pool's sight.
  cuda::Gpu::of(device).stream_log().note(cuda::to_key(later));
  follow_stream(device, earlier, later);
}

void synchronize_stream(Device device) { cuda::Session(device).wait(); }

std::shared_ptr<void> outlast_queued_work(std::shared_ptr<void> owner, Device device,
                                          std::optional<Stream> reused_on) {
  return std::make_shared<Loan>(std::move(owner), device, reused_on);
}

struct Arrival::State {
  explicit State(const cuda::Session& session)
      : device(session.device()), stream(session.stream_key()), capture(session.capture()) {
    if (!capture) event.emplace(CU_EVENT_DISABLE_TIMING).record(session.stream());
  }

  const Device device;
  const cuda::StreamKey stream;
  const std::shared_ptr<cuda::Capture> capture;
  std::optional<cuda::Event> event;
  mutable std::atomic<bool> is_complete{false};
};

Arrival::Arrival(Device device) {
  if (!device.is_cpu()) state_ = std::make_shared<State>(cuda::Session(device));
}

Arrival Arrival::after(Device device) const {
  Arrival next(device);
  if (next.state_ && next.state_->capture != (state_ ? state_->capture : nullptr))
    cuda::refuse_in_capture("prepare a matrix");
  return next;
}

void Arrival::await() const {
  if (!state_ || state_->is_complete) return;
  const State& state = *state_;
  if (state.stream == kLegacyStream && current_stream(state.device) == kLegacyStream) return;
  const cuda::Session session(state.device);
  if (!state.event) {
    if (session.capture() == state.capture) return;
    throw ValueError(
        "this matrix was made while a CUDA graph was captured, so each replay changes its values, "
        "and it serves only inside that capture. Let the captured code give a dense result.");
  }
  if (session.capture()) {
    state.event->wait();  // A graph cannot wait for work from before its capture.
  } else if (session.stream_key() == state.stream) {
    return;
  } else if (!state.event->is_complete()) {
    return state.event->precede(session.stream());
  }
  state.is_complete = true;
}

}  // namespace tulle::runtime

#endif
