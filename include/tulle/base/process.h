// Keeps `fork` and `exit` away from threads that are in the middle of something.
#pragma once

#include <atomic>

namespace tulle {

/// While one exists, a fork or `prepare_exit` in another thread waits. Hold one wherever a child
/// would inherit a lock for good, or the statics of a library are in use. Guards nest, and do not
/// wait for each other. Their holder must wait for no thread that may fork.
class ProcessGuard {
 public:
  ProcessGuard();
  ProcessGuard(const ProcessGuard&) = delete;
  ProcessGuard& operator=(const ProcessGuard&) = delete;
  ~ProcessGuard();
};

/// Call it before `exit` if other threads may still compile, since `exit` destroys the statics of
/// LLVM and NVRTC. It waits for the compilations in progress, and no other thread starts another.
void prepare_exit();

/// What `make` gave at its first call, for each lambda. It takes the place of a local static, which
/// a child of fork could inherit half made, and `exit` would destroy under other threads.
template <typename Make>
const auto& made_once(const Make& make) {
  using Value = decltype(make());
  static std::atomic<const Value*> made{nullptr};
  if (const Value* value = made.load(std::memory_order_acquire)) return *value;
  const ProcessGuard guard;
  static const Value* const value = new Value(make());
  made.store(value, std::memory_order_release);
  return *value;
}

}  // namespace tulle
