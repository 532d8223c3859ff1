// What this machine has of NVIDIA's GPUs and libraries. A build without CUDA has none.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "tulle/runtime/device.h"

namespace tulle::runtime {

struct GpuProperties {
  std::string name;
  int arch = 0;  ///< The compute capability, as 90 for 9.0.
  int64_t memory_bytes = 0;
  int multiprocessors = 0;
  int warp_size = 0;
  int max_block_threads = 0;
  std::array<int, 3> max_block{};
  std::array<int, 3> max_grid{};
  int max_shared_bytes = 0;  ///< Per block, for a kernel that opts in.
};

/// 0 without a working driver, and in the child of a fork that came after CUDA's first use.
int gpu_count();

/// A bit for each GPU on which this process has had an array or a call. It starts no driver.
uint64_t gpus_in_use();

/// Throws ValueError, with the reason, if `device` is no GPU of this machine.
const GpuProperties& gpu_properties(Device device);

/// Waits for the GPU and hands the memory that Tulle keeps for reuse back to the driver.
void empty_gpu_cache(Device device);

/// While the result lives, cuSPARSE keeps its descriptors and its preprocessing for the CSR arrays
/// at these addresses on a GPU, which must stay as they are.
std::shared_ptr<void> keep_cusparse_plans(const void* indptr, const void* indices);

/// Whether cuBLAS can be loaded.
bool has_cublas();

struct CudaComponent {
  std::string path;
  std::string version;
  /// Why it cannot be used and what to do about it, or "".
  std::string problem;
};

struct CudaReport {
  CudaComponent driver;
  CudaComponent nvrtc;
  CudaComponent cusparse;
};

/// Loads all three.
CudaReport inspect_cuda();

/// Adds a site-packages folder in which NVIDIA's wheels are looked for. It has no effect on a
/// library that was already asked for.
void add_wheel_folder(const std::string& folder);

}  // namespace tulle::runtime
