#include "runtime/cuda/thread_state.h"

#if TULLE_USE_CUDA

#include <algorithm>
#include <cstddef>
#include <list>
#include <new>

namespace tulle::runtime::cuda {
namespace {

using States = std::list<ThreadState>;

struct Spares {
  static Spares& get() {
    static auto* const instance = new Spares;
    return *instance;
  }

  std::mutex mutex;
  States states;
};

struct Owned {
  ~Owned() {
    // After a fork, the lock may belong to a thread that is gone.
    clean_up([this] {
      Spares& spares = Spares::get();
      const std::lock_guard lock(spares.mutex);
      spares.states.splice(spares.states.end(), states);
    });
  }

  States states;
};

States::iterator find(States& states, Device device) {
  return std::find_if(states.begin(), states.end(),
                      [&](const ThreadState& state) { return state.device == device; });
}

}  // namespace

ThreadState::ThreadState(Device device) : device(device) {
  const char* const action = "set up pinned memory";
  void* host = nullptr;
  check(driver().cuMemHostAlloc(&host, sizeof(Mailbox),
                                CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
        action);
  mailbox = new (host) Mailbox{};
  check(driver().cuMemHostGetDevicePointer(&failure, host, 0), action);
  static_assert(offsetof(Mailbox, failure) == 0);
  failed_call = device_pointer(allocate_for_good(sizeof(int64_t)));
}

ThreadState& ThreadState::of(Device device) {
  thread_local Owned owned;
  States& states = owned.states;
  if (const auto mine = find(states, device); mine != states.end()) return *mine;

  Spares& spares = Spares::get();
  std::unique_lock lock(spares.mutex);
  if (const auto spare = find(spares.states, device); spare != spares.states.end()) {
    states.splice(states.end(), spares.states, spare);
    return states.back();
  }
  lock.unlock();
  const RelaxedCaptures relaxed;
  return states.emplace_back(device);
}

}  // namespace tulle::runtime::cuda

#endif
