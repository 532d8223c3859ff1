#include "tulle/runtime/device.h"

#include "runtime/arrays/device_api.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

struct Kind {
  const char* name;
  int type;
};

// TVM scripts probe for all of these and skip the ones that do not exist, so they must parse.
// One whose target Tulle refuses must not exist. The first name of a type is the one printed.
constexpr Kind kKinds[] = {
    {"cpu", kDLCPU},        {"llvm", kDLCPU},       {"gpu", kDLCUDA},
    {"cuda", kDLCUDA},      {"opencl", kDLOpenCL},  {"cl", kDLOpenCL},
    {"sdaccel", kDLOpenCL}, {"aocl", kDLOpenCL},    {"aocl_sw_emu", kDLOpenCL},
    {"vulkan", kDLVulkan},  {"metal", kDLMetal},    {"vpi", kDLVPI},
    {"rocm", kDLROCM},      {"ext_dev", kDLExtDev}, {"opengl", kDLExtDev},
    {"nvptx", kDLExtDev},   {"c", kDLExtDev},       {"stackvm", kDLExtDev},
    {"hybrid", kDLExtDev},
};

const DeviceApi* find_api(Device device) {
  if (device.is_cpu()) return &cpu_device_api();
  const DeviceApi* api = device.type == kDLCUDA ? cuda_device_api() : nullptr;
  return api != nullptr && api->exists(device.id) ? api : nullptr;
}

}  // namespace

void reject_absent(Device device) {
  throw ValueError(
      "device ", device.name(), " is not available",
      device.type == kDLCUDA ? ": " + why_no_gpu() : "; check `exist` before using it");
}

const DeviceApi& DeviceApi::of(Device device) {
  if (const DeviceApi* api = find_api(device)) return *api;
  reject_absent(device);
}

Device Device::parse(const std::string& target, int id) {
  if (id < 0) throw ValueError("a device id must not be negative, but is ", id);
  std::string word;
  std::istringstream(target) >> word;
  std::string choices;
  for (const Kind& kind : kKinds) {
    if (word == kind.name) return {kind.type, id};
    choices += concat(choices.empty() ? "" : ", ", kind.name);
  }
  throw ValueError("unknown device '", word, "' (valid: ", choices, ")");
}

bool Device::exists() const { return find_api(*this) != nullptr; }

void Device::synchronize() const { DeviceApi::of(*this).synchronize(id); }

std::string Device::name() const {
  for (const Kind& kind : kKinds) {
    if (kind.type == type) return concat(kind.name, "(", id, ")");
  }
  return concat("device_type_", type, "(", id, ")");
}

}  // namespace tulle::runtime
