#include "runtime/cuda/gpu.h"

#if TULLE_USE_CUDA

#include <deque>

#include "runtime/arrays/device_api.h"
#include "runtime/cuda/session.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace cuda {
namespace {

constexpr size_t kEmptyArrayBytes = 4096;

std::atomic<uint64_t> opened{0};

GpuProperties query_properties(CUdevice handle) {
  const char* const action = "query the GPU";
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), action);
    return value;
  };
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof name - 1, handle), action);
  size_t bytes = 0;
  check(driver().cuDeviceTotalMem(&bytes, handle), action);

  GpuProperties gpu;
  gpu.name = name;
  gpu.arch = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu.memory_bytes = static_cast<int64_t>(bytes);
  gpu.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  gpu.warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  gpu.max_block_threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  gpu.max_block = {attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
  gpu.max_grid = {attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                  attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                  attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
  gpu.max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  return gpu;
}

/// A context costs time and device memory, so asking about a GPU does not make one.
struct Entry {
  CUdevice handle = 0;
  GpuProperties properties;
  std::mutex mutex;
  std::atomic<Gpu*> gpu{nullptr};
};

struct Inventory {
  /// Requires a working driver.
  static Inventory& get() {
    static auto* const instance = new Inventory;
    return *instance;
  }

  Inventory() {
    try {
      int count = 0;
      check(driver().cuDeviceGetCount(&count), "count the GPUs");
      for (int id = 0; id < count; ++id) {
        Entry& entry = entries.emplace_back();
        check(driver().cuDeviceGet(&entry.handle, id), "query the GPU");
        entry.properties = query_properties(entry.handle);
      }
    } catch (const Error& error) {
      entries.clear();
      problem = error.what();
    }
  }

  std::deque<Entry> entries;
  std::string problem;
};

Entry& entry_of(Device device) {
  if (device.type != kDLCUDA) throw ValueError("expected a GPU, but got ", device.name());
  if (device.id < 0 || device.id >= gpu_count()) reject_absent(device);
  return Inventory::get().entries[device.id];
}

}  // namespace

Gpu::Gpu(Device device, CUdevice handle, const GpuProperties& properties)
    : device_(device),
      properties_(properties),
      pool_(device.id, stream_log_, properties.memory_bytes) {
  check(driver().cuDevicePrimaryCtxRetain(&context_, handle), "open the GPU's context");
  const ContextScope scope(context_);
  empty_array_ = allocate_for_good(kEmptyArrayBytes);
}

Gpu& Gpu::of(Device device) {
  Entry& entry = entry_of(device);
  if (Gpu* gpu = entry.gpu.load()) return *gpu;
  const std::lock_guard lock(entry.mutex);
  if (entry.gpu == nullptr) entry.gpu = new Gpu(device, entry.handle, entry.properties);
  if (device.id < 64) opened |= uint64_t{1} << device.id;
  return *entry.gpu;
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "get the current context");
  pushed_ = current != context;
  if (pushed_) check(driver().cuCtxPushCurrent(context), "enter the GPU's context");
}

ContextScope::~ContextScope() {
  if (!pushed_) return;
  clean_up([] {
    CUcontext popped = nullptr;
    check(driver().cuCtxPopCurrent(&popped), "leave the GPU's context");
  });
}

void* allocate_for_good(size_t bytes) {
  const char* const action = "set up the GPU";
  const RelaxedCaptures relaxed;
  CUdeviceptr memory = 0;
  check(driver().cuMemAlloc(&memory, bytes), action);
  check(driver().cuMemsetD8Async(memory, 0, bytes, CU_STREAM_PER_THREAD), action);
  check(driver().cuStreamSynchronize(CU_STREAM_PER_THREAD), action);
  return reinterpret_cast<void*>(memory);
}

}  // namespace cuda

int gpu_count() {
  if (!cuda::driver_problem().empty()) return 0;
  return static_cast<int>(cuda::Inventory::get().entries.size());
}

uint64_t gpus_in_use() { return cuda::driver_is_alive() ? cuda::opened.load() : 0; }

std::string why_no_gpu() {
  if (!cuda::driver_problem().empty()) return cuda::driver_problem();
  if (!cuda::Inventory::get().problem.empty()) return cuda::Inventory::get().problem;
  return concat("this process sees ", gpu_count(), gpu_count() == 1 ? " GPU." : " GPUs.");
}

const GpuProperties& gpu_properties(Device device) { return cuda::entry_of(device).properties; }

void empty_gpu_cache(Device device) {
  const cuda::Session session(device);
  session.expect_no_capture("give memory back");
  session.gpu().pool().trim();
}

}  // namespace tulle::runtime

#endif
