// The emulated GPU's figures, which are those of an H100 unless the environment changes them.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace tulle::emulator {

constexpr int kArch = 90;
constexpr int kWarpSize = 32;
constexpr int kMaxThreads = 1024;
constexpr int kMaxBlockDepth = 64;
constexpr int kRegistersPerBlock = 65536;
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kMaxSharedBytes = 227 << 10;

/// The most blocks along x (0), y or z. TULLE_EMULATOR_MAX_GRID lowers all three.
int max_grid(int axis);

/// As 12080 for CUDA 12.8. TULLE_EMULATOR_DRIVER sets it.
int driver_version();

/// TULLE_EMULATOR_DEVICES sets it.
int device_count();

/// Of all devices together. TULLE_EMULATOR_MEMORY_MB sets it.
uint64_t total_memory();

std::optional<int> device_attribute(CUdevice_attribute attribute);

}  // namespace tulle::emulator
