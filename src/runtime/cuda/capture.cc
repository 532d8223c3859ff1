#include "runtime/cuda/capture.h"

#if TULLE_USE_CUDA

#include <map>
#include <utility>

namespace tulle::runtime::cuda {
namespace {

/// Never destroyed, since the driver may end a graph as the process exits.
struct Captures {
  static Captures& get() {
    static auto* const instance = new Captures;
    return *instance;
  }

  std::mutex mutex;
  std::map<cuuint64_t, std::shared_ptr<Capture>> by_id;
};

}  // namespace

std::shared_ptr<Capture> Capture::of(CUstream stream) {
  if (stream == nullptr) return nullptr;  // The legacy stream cannot be captured.
  const char* const action = "follow the capture of a CUDA graph";
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  check(driver().get_capture_info(stream, &status, &id, &graph, nullptr, nullptr), action);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) return nullptr;
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    throw_status(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, action);

  // Their owners may run any code, so they end after the lock does.
  std::vector<std::shared_ptr<Capture>> ended;
  auto& [mutex, by_id] = Captures::get();
  const std::lock_guard lock(mutex);
  if (const auto known = by_id.find(id); known != by_id.end()) return known->second;
  for (auto it = by_id.begin(); it != by_id.end();) {
    if (it->second->is_over()) ended.push_back(std::move(it->second));
    it = it->second ? std::next(it) : by_id.erase(it);
  }
  // The driver calls this on a thread of its own, where no call of the driver is allowed.
  const CUhostFn note_end = [](void* capture) { static_cast<Capture*>(capture)->is_over_ = true; };
  const auto capture = std::make_shared<Capture>();
  CUuserObject token = nullptr;
  check(driver().cuUserObjectCreate(&token, capture.get(), note_end, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        action);
  check(driver().cuGraphRetainUserObject(graph, token, 1, CU_GRAPH_USER_OBJECT_MOVE), action);
  return by_id[id] = capture;
}

void Capture::keep(std::shared_ptr<void> owner) {
  const std::lock_guard lock(mutex_);
  owners_.push_back(std::move(owner));
}

RelaxedCaptures::RelaxedCaptures() {
  check(driver().cuThreadExchangeStreamCaptureMode(&outer_), "set the mode of captures");
}

RelaxedCaptures::~RelaxedCaptures() {
  clean_up([this] { driver().cuThreadExchangeStreamCaptureMode(&outer_); });
}

}  // namespace tulle::runtime::cuda

#endif
