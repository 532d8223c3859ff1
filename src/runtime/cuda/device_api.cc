// Arrays on a GPU: their memory, their copies and the timer.
#if TULLE_USE_CUDA

#include "runtime/arrays/device_api.h"

#include "runtime/arrays/layout.h"
#include "runtime/cuda/event.h"
#include "runtime/cuda/session.h"
#include "tulle/runtime/ndarray.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace cuda {
namespace {

int64_t bytes_in(Span span) { return static_cast<int64_t>(span.end - span.begin); }

// Copies that involve the host are complete on return, also from or to pinned memory.

void download(Device device, Span from, void* to) {
  const Session session(device);
  session.expect_no_capture("copy from the GPU");
  check(driver().cuMemcpyDtoHAsync(to, from.begin, bytes_in(from), session.stream()),
        "copy from the GPU");
  count(Counter::kBytesFromGpu, bytes_in(from));
  session.wait();
}

void upload(const void* from, Device device, Span to) {
  const Session session(device);
  session.expect_no_capture("copy to the GPU");
  check(driver().cuMemcpyHtoDAsync(to.begin, from, bytes_in(to), session.stream()),
        "copy to the GPU");
  count(Counter::kBytesToGpu, bytes_in(to));
  session.wait();
}

/// Whether element for element is byte for byte, as between two compact or two transposed arrays.
bool copies_as_bytes(const DLTensor& a, const DLTensor& b) {
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (stride_of(a, axis) != stride_of(b, axis)) return false;
  }
  return bytes_in(*span_of(b)) == checked_size(b.shape, b.ndim, element_bytes(b));
}

/// A host array with the layout of one on a GPU, gaps and all.
class Mirror {
 public:
  explicit Mirror(const DLTensor& original)
      : device_(device_of(original)),
        span_(*span_of(original)),
        memory_(NDArray::empty({bytes_in(span_)}, DataType::unsigned_int(8))),
        tensor_(original) {
    tensor_.data = memory_.data();
    tensor_.byte_offset = reinterpret_cast<uintptr_t>(address_of(original)) - span_.begin;
    tensor_.device = to_dl_device(Device::cpu());
  }

  const DLTensor& tensor() const { return tensor_; }
  bool has_gaps() const {
    return bytes_in(span_) != checked_size(tensor_.shape, tensor_.ndim, element_bytes(tensor_));
  }
  void fetch() const { download(device_, span_, memory_.data()); }
  void store() const { upload(memory_.data(), device_, span_); }

 private:
  Device device_;
  Span span_;
  NDArray memory_;
  DLTensor tensor_;
};

class CudaDeviceApi final : public DeviceApi {
 public:
  bool exists(int id) const override { return id >= 0 && id < gpu_count(); }

  void* allocate(int id, int64_t bytes) const override {
    const Session session(Device::cuda(id));
    return session.gpu().pool().acquire_shared(bytes, session.stream_key(), session.capture());
  }

  void release(int id, void* memory) const noexcept override {
    clean_up([&] { Gpu::of(Device::cuda(id)).pool().release_shared(memory); });
  }

  void synchronize(int id) const override {
    const Session session(Device::cuda(id));
    session.expect_no_capture("wait for the GPU");
    session.gpu().pool().wait_for_device();
  }

  // The host rearranges what the driver cannot copy as one run of bytes.
  void copy(const DLTensor& source, const DLTensor& destination) const override {
    const Device from = device_of(source);
    const Device to = device_of(destination);
    if (from.is_cpu() && to.is_cpu()) return cpu_device_api().copy(source, destination);
    if (copies_as_bytes(source, destination) && (from == to || from.is_cpu() || to.is_cpu())) {
      return copy_bytes(from, *span_of(source), to, *span_of(destination));
    }
    if (!from.is_cpu()) {
      const Mirror mirror(source);
      mirror.fetch();
      return copy(mirror.tensor(), destination);
    }
    const Mirror mirror(destination);
    if (mirror.has_gaps()) mirror.fetch();
    copy(source, mirror.tensor());
    mirror.store();
  }

  double time(int id, const std::function<void()>& work) const override {
    const Session session(Device::cuda(id));
    session.expect_no_capture("time a kernel");
    Event start(CU_EVENT_DEFAULT);
    Event end(CU_EVENT_DEFAULT);
    start.record(session.stream());
    work();
    end.record(session.stream());
    end.wait();
    return end.seconds_since(start);
  }

 private:
  static void copy_bytes(Device from, Span source, Device to, Span destination) {
    if (from.is_cpu()) return upload(reinterpret_cast<void*>(source.begin), to, destination);
    if (to.is_cpu()) return download(from, source, reinterpret_cast<void*>(destination.begin));
    const Session session(to);
    for (const Span span : {source, destination}) session.uses(reinterpret_cast<void*>(span.begin));
    check(driver().cuMemcpyDtoDAsync(destination.begin, source.begin, bytes_in(source),
                                     session.stream()),
          "copy within the GPU");
  }
};

}  // namespace
}  // namespace cuda

const DeviceApi* cuda_device_api() {
  static constexpr cuda::CudaDeviceApi kApi;
  return &kApi;
}

}  // namespace tulle::runtime

#endif
