// What the runtime needs from each kind of device.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tulle/runtime/device.h"

namespace tulle::runtime {

class DeviceApi {
 public:
  /// Throws ValueError if `device` is not there.
  static const DeviceApi& of(Device device);

  virtual bool exists(int id) const = 0;
  /// At least 64-byte aligned and never empty. Null if `bytes` cannot be had.
  virtual void* allocate(int id, int64_t bytes) const = 0;
  virtual void release(int id, void* memory) const noexcept = 0;
  /// Copies between non-empty, disjoint arrays of the same shape and dtype. One is on a device of
  /// this kind; the other is too, or on the CPU.
  virtual void copy(const DLTensor& source, const DLTensor& destination) const = 0;
  virtual void synchronize(int id) const = 0;
  /// The seconds that the device takes for `work`, which may only queue its jobs.
  virtual double time(int id, const std::function<void()>& work) const = 0;

 protected:
  ~DeviceApi() = default;
};

const DeviceApi& cpu_device_api();
/// Null in a build without CUDA.
const DeviceApi* cuda_device_api();

/// Why a GPU that was asked for is not there, and what to do about it.
std::string why_no_gpu();

/// Throws the ValueError for a device that is not there.
[[noreturn]] void reject_absent(Device device);

}  // namespace tulle::runtime
