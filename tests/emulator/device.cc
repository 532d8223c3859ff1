#include "device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "support.h"

namespace tulle::emulator {
namespace {

int setting(const char* name, int otherwise) {
  const char* given = std::getenv(name);
  if (!given || !*given) return otherwise;
  int value = 0;
  const char* end = std::from_chars(given, given + std::strlen(given), value).ptr;
  require(*end == '\0' && value > 0, CUDA_ERROR_INVALID_VALUE, name,
          " must be a positive integer, not '", given, "'");
  return value;
}

}  // namespace

int max_grid(int axis) {
  static const int limit = setting("TULLE_EMULATOR_MAX_GRID", std::numeric_limits<int>::max());
  return axis == 0 ? limit : std::min(limit, 65535);
}

int driver_version() { return setting("TULLE_EMULATOR_DRIVER", CUDA_VERSION); }

int device_count() {
  static const int count = setting("TULLE_EMULATOR_DEVICES", 1);
  return count;
}

uint64_t total_memory() {
  static const uint64_t megabytes = setting("TULLE_EMULATOR_MEMORY_MB", 32 << 10);
  return megabytes << 20;
}

std::optional<int> device_attribute(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return kArch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return kArch % 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return kMaxThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return kMaxBlockDepth;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return max_grid(0);
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: return max_grid(1);
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return max_grid(2);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return kRegistersPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMaxSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    default: return std::nullopt;
  }
}

}  // namespace tulle::emulator
