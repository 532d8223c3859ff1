#include <chrono>
#include <cstring>

#include "runtime/arrays/device_api.h"
#include "runtime/arrays/host_memory.h"
#include "runtime/arrays/layout.h"

namespace tulle::runtime {
namespace {

/// Walks the outer axes and copies the compact run that the inner ones form on both sides.
class StridedCopy {
 public:
  StridedCopy(const DLTensor& source, const DLTensor& destination)
      : source_(source), destination_(destination), outer_rank_(source.ndim) {
    int64_t run = 1;
    for (; outer_rank_ > 0; --outer_rank_) {
      const int axis = outer_rank_ - 1;
      const bool adjacent = stride_of(source, axis) == run && stride_of(destination, axis) == run;
      if (!adjacent && source.shape[axis] != 1) break;
      run *= source.shape[axis];
    }
    run_bytes_ = run * element_bytes(source);
  }

  void run(int axis, const char* from, char* to) const {
    if (axis == outer_rank_) return copy_runs(from, 0, to, 0, 1);
    const int64_t from_step = stride_of(source_, axis) * element_bytes(source_);
    const int64_t to_step = stride_of(destination_, axis) * element_bytes(source_);
    const int64_t count = source_.shape[axis];
    if (axis + 1 == outer_rank_) return copy_runs(from, from_step, to, to_step, count);
    for (int64_t i = 0; i < count; ++i) run(axis + 1, from + i * from_step, to + i * to_step);
  }

 private:
  void copy_runs(const char* from, int64_t from_step, char* to, int64_t to_step,
                 int64_t count) const {
    const auto copy = [=](auto bytes) {
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(to + i * to_step, from + i * from_step, bytes);
    };
    // A transposing copy moves single elements, and a constant size makes each one instruction.
    switch (run_bytes_) {
      case 1: return copy(std::integral_constant<size_t, 1>());
      case 2: return copy(std::integral_constant<size_t, 2>());
      case 4: return copy(std::integral_constant<size_t, 4>());
      case 8: return copy(std::integral_constant<size_t, 8>());
      default: return copy(static_cast<size_t>(run_bytes_));
    }
  }

  const DLTensor& source_;
  const DLTensor& destination_;
  int outer_rank_;
  int64_t run_bytes_;
};

class CpuDeviceApi final : public DeviceApi {
 public:
  bool exists(int) const override { return true; }
  void* allocate(int, int64_t bytes) const override { return allocate_host(bytes); }
  void release(int, void* memory) const noexcept override { free_host(memory); }
  void synchronize(int) const override {}

  double time(int, const std::function<void()>& work) const override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void copy(const DLTensor& source, const DLTensor& destination) const override {
    StridedCopy(source, destination)
        .run(0, static_cast<const char*>(address_of(source)),
             static_cast<char*>(address_of(destination)));
  }
};

}  // namespace

const DeviceApi& cpu_device_api() {
  static constexpr CpuDeviceApi kApi;
  return kApi;
}

}  // namespace tulle::runtime
