// The GPU half of the runtime in a build without CUDA: no GPU exists.
#if !TULLE_USE_CUDA

#include "runtime/arrays/device_api.h"
#include "runtime/call/executor.h"
#include "tulle/runtime/gpu.h"
#include "tulle/runtime/stream.h"

namespace tulle::runtime {

std::string why_no_gpu() {
  return "this build of Tulle has no CUDA support. Build it with -DTULLE_USE_CUDA=ON, where CUDA's "
         "headers are installed.";
}

CudaReport inspect_cuda() {
  const CudaComponent missing{"", "", why_no_gpu()};
  return {missing, missing, missing};
}

std::shared_ptr<void> keep_cusparse_plans(const void*, const void*) { return nullptr; }
bool has_cublas() { return false; }
int gpu_count() { return 0; }
uint64_t gpus_in_use() { return 0; }
const DeviceApi* cuda_device_api() { return nullptr; }
std::shared_ptr<cuda::LoadedCode> make_loaded_code() { return nullptr; }

const GpuProperties& gpu_properties(Device device) { reject_absent(device); }
void empty_gpu_cache(Device device) { reject_absent(device); }
void order_streams(Device device, Stream, Stream) { reject_absent(device); }
void follow_stream(Device device, Stream, Stream) { reject_absent(device); }
void synchronize_stream(Device device) { reject_absent(device); }
void run_on_gpu(const Call& call, const Value*, int) { reject_absent(call.device); }

Arrival::Arrival(Device) {}
Arrival Arrival::after(Device) const { return *this; }
void Arrival::await() const {}

std::shared_ptr<void> outlast_queued_work(std::shared_ptr<void>, Device device,
                                          std::optional<Stream>) {
  reject_absent(device);
}

}  // namespace tulle::runtime

#endif
