// The driver's entry points that load modules and launch their kernels.
#include <cstring>
#include <set>

#include "driver.h"
#include "memory.h"
#include "module.h"

namespace tulle::emulator {
namespace {

auto& modules = *new Handles<CUmodule, Module>;
auto& loaded_kernels = *new std::set<Kernel*>;

Kernel& find_kernel(CUfunction function) {
  auto* kernel = reinterpret_cast<Kernel*>(function);
  require(loaded_kernels.count(kernel) == 1, CUDA_ERROR_INVALID_HANDLE,
          "the function is not that of a loaded module");
  return *kernel;
}

void check_extent(const char* what, uint64_t extent, uint64_t limit) {
  require(extent >= 1 && extent <= limit, CUDA_ERROR_INVALID_VALUE, what, " is ", extent,
          ", and must be from 1 to ", limit);
}

void check_launch(const Kernel& kernel, const Grid& grid) {
  const int device = current_device();
  require(kernel.module->device() == device, CUDA_ERROR_INVALID_HANDLE, kernel.name,
          " was loaded in another context");
  check_extent("gridDim.x", grid.blocks.x, max_grid(0));
  check_extent("gridDim.y", grid.blocks.y, max_grid(1));
  check_extent("gridDim.z", grid.blocks.z, max_grid(2));
  check_extent("blockDim.x", grid.threads.x, kMaxThreads);
  check_extent("blockDim.y", grid.threads.y, kMaxThreads);
  check_extent("blockDim.z", grid.threads.z, kMaxBlockDepth);
  check_extent("the number of threads in a block", grid.threads.count(), kernel.max_threads);
  require(grid.shared_bytes <= static_cast<unsigned>(kernel.max_shared_bytes),
          CUDA_ERROR_INVALID_VALUE, kernel.name, " asks for ", grid.shared_bytes,
          " bytes of shared memory, and may have ", kernel.max_shared_bytes);
  for (const uint64_t parameter : grid.parameters) {
    const Allocation* memory = find_allocation(parameter);
    require(!memory || memory->space == Space::kPinned || memory->device == device,
            CUDA_ERROR_ILLEGAL_ADDRESS, kernel.name, " is given memory of another device");
  }
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return enter(__func__, [&] {
    *handle = modules.add(std::make_shared<Module>(image, current_device()));
    for (Kernel& kernel : modules[*handle].kernels()) loaded_kernels.insert(&kernel);
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return enter(__func__, [&] {
    require(modules[handle].device() == current_device(), CUDA_ERROR_INVALID_CONTEXT,
            "the module was loaded in another context");
    Stream::finish_all(current_device());
    for (Kernel& kernel : modules[handle].kernels()) loaded_kernels.erase(&kernel);
    modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return enter(__func__, [&] {
    current_device();
    *function = nullptr;
    for (Kernel& kernel : modules[handle].kernels()) {
      if (kernel.name == name) *function = reinterpret_cast<CUfunction>(&kernel);
    }
    require(*function != nullptr, CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return enter(__func__, [&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CUDA_ERROR_NOT_SUPPORTED,
            "attribute ", attribute, " is not emulated");
    *value = find_kernel(function).max_threads;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return enter(__func__, [&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "attribute ", attribute, " is not emulated");
    require(value >= 0 && value <= kMaxSharedBytes, CUDA_ERROR_INVALID_VALUE,
            "a block cannot have ", value, " bytes of shared memory");
    find_kernel(function).max_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return enter(__func__, [&] {
    Kernel& kernel = find_kernel(function);
    require(!extra && (parameters || kernel.parameter_count == 0), CUDA_ERROR_NOT_SUPPORTED,
            "parameters must come through kernelParams");
    Grid grid{kernel.entry, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
    for (int p = 0; p < kernel.parameter_count; ++p) {
      std::memcpy(&grid.parameters.emplace_back(), parameters[p], sizeof(uint64_t));
    }
    check_launch(kernel, grid);
    find_stream(stream).enqueue([function, grid] {
      Kernel& loaded = find_kernel(function);
      loaded.module->run(loaded, grid);
    });
  });
}

}  // extern "C"

}  // namespace tulle::emulator
