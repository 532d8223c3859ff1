// An array that a module holds for one of its parameters.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "tulle/runtime/ndarray.h"

namespace tulle::runtime {

/// Of a constant's elements, in bytes, in memory and in a file.
constexpr int kConstantAlignment = 64;

/// Safe from any thread.
class Constant {
 public:
  /// `host` is compact, aligned and on the CPU, and nobody writes to it.
  explicit Constant(NDArray host) : host_(std::move(host)) {}
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;
  ~Constant();

  const NDArray& host() const { return host_; }

  /// The first use on a GPU copies the array there, and waits for the copy.
  const NDArray& on(Device device) const { return device.is_cpu() ? host_ : on_gpu(device); }

 private:
  struct Copy;

  const NDArray& on_gpu(Device device) const;
  const Copy* find(Device device) const;

  const NDArray host_;
  mutable std::mutex mutex_;
  /// A list that only grows, so that readers need no lock.
  mutable std::atomic<Copy*> head_{nullptr};
};

using Constants = std::vector<std::shared_ptr<const Constant>>;

}  // namespace tulle::runtime
