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
    if (axis == outer_rank_) return copy_run(from, to);
    const int64_t from_step = stride_of(source_, axis) * element_bytes(source_);
    const int64_t to_step = stride_of(destination_, axis) * element_bytes(source_);
    for (int64_t i = 0; i < source_.shape[axis]; ++i) {
      if (axis + 1 == outer_rank_) {
        copy_run(from + i * from_step, to + i * to_step);
      } else {
        run(axis + 1, from + i * from_step, to + i * to_step);
      }
    }
  }

 private:
  void copy_run(const char* from, char* to) const {
    // A transposing copy moves single elements, and a constant size makes each one instruction.
    switch (run_bytes_) {
      case 4: std::memcpy(to, from, 4); break;
      case 8: std::memcpy(to, from, 8); break;
      default: std::memcpy(to, from, run_bytes_);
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
