// Reads and fills DLPack's tensor descriptor, with DLPack 0.6 and 1.x alike.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <string>

#include "tulle/base/data_type.h"
#include "tulle/runtime/device.h"

namespace tulle::runtime {

/// The most axes an array may have, as in NumPy.
constexpr int kMaxRank = 64;

constexpr DLDataType to_dl_type(DataType type) {
  constexpr uint8_t kBoolCode = 6;  // kDLBool, which DLPack 0.6 does not name.
  switch (type.code) {
    case DataType::Code::kBool: return {kBoolCode, type.bits, type.lanes};
    case DataType::Code::kUInt: return {kDLUInt, type.bits, type.lanes};
    case DataType::Code::kFloat: return {kDLFloat, type.bits, type.lanes};
    case DataType::Code::kBFloat: return {kDLBfloat, type.bits, type.lanes};
    case DataType::Code::kComplex: return {kDLComplex, type.bits, type.lanes};
    default: return {kDLInt, type.bits, type.lanes};
  }
}

/// Empty for a type that Tulle does not compute with, such as a float of 8 bits.
std::optional<DataType> from_dl_type(DLDataType type);

/// Names any DLPack type, supported or not.
std::string dl_type_name(DLDataType type);

inline DLDevice to_dl_device(Device device) {
  return {static_cast<DLDeviceType>(device.type), device.id};
}

/// Pinned host memory counts as the CPU's, and the CPU is one device whatever its id.
inline Device device_of(const DLTensor& tensor) {
  const int type = tensor.device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  return {type, tensor.device.device_id};
}

/// The address of the element whose coordinates are all 0.
inline void* address_of(const DLTensor& tensor) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
}

}  // namespace tulle::runtime
