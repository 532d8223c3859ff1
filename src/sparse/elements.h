// Reaching the elements of host arrays whose type is known only at run time.
#pragma once

#include <cstdint>
#include <limits>

#include "tulle/runtime/ndarray.h"
#include "tulle/runtime/operands.h"
#include "tulle/runtime/tensor_view.h"

namespace tulle::sparse {

/// `array` itself if plain loops can read it, and else a copy that they can.
inline runtime::NDArray readable(const runtime::NDArray& array) {
  return array.device().is_cpu() && runtime::is_plain(array.tensor())
             ? array
             : array.copy(runtime::Device::cpu());
}

template <typename Element>
runtime::NDArray uninitialised(int64_t count) {
  return runtime::NDArray::empty({count}, runtime::data_type_of<Element>());
}

/// The bits of which one is set in any element but zero. Minus zero is zero.
template <typename Bits>
Bits magnitude_bits(DataType dtype) {
  return std::numeric_limits<Bits>::max() >> (dtype.is_float() ? 1 : 0);
}

// Each gives `visitor` a zero of the C++ type that it finds.

/// The unsigned integer of the size of `dtype`, for moving elements about.
template <typename Visitor>
auto visit_bits(DataType dtype, const Visitor& visitor) {
  if (dtype.bits == 8) return visitor(uint8_t{});
  if (dtype.bits == 16) return visitor(uint16_t{});
  return dtype.bits == 32 ? visitor(uint32_t{}) : visitor(uint64_t{});
}

template <typename Visitor>
auto visit_integer(DataType dtype, const Visitor& visitor) {
  if (!dtype.is_signed()) return visit_bits(dtype, visitor);
  if (dtype.bits == 8) return visitor(int8_t{});
  if (dtype.bits == 16) return visitor(int16_t{});
  return dtype.bits == 32 ? visitor(int32_t{}) : visitor(int64_t{});
}

/// For int32 and int64 alone.
template <typename Visitor>
auto visit_index(DataType dtype, const Visitor& visitor) {
  return dtype.bits == 32 ? visitor(int32_t{}) : visitor(int64_t{});
}

}  // namespace tulle::sparse
