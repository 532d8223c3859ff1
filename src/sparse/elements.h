// Reaching the elements of host arrays whose type is known only at run time.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>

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

/// Of a real or a complex number.
template <typename Number>
bool is_finite(Number number) {
  return std::isfinite(std::real(number)) && std::isfinite(std::imag(number));
}

/// The bits of which one is set in any element but zero. Minus zero is zero.
template <typename Bits>
Bits magnitude_bits(DataType dtype) {
  auto bits = static_cast<Bits>(~Bits{0});
  for (int end = dtype.bits; dtype.is_inexact() && end > 0; end -= dtype.part().bits)
    bits ^= Bits{1} << (end - 1);
  return bits;
}

// Each gives `visitor` a zero of the C++ type that it finds.

template <typename Visitor>
auto visit_unsigned(DataType dtype, const Visitor& visitor) {
  if (dtype.bits == 8) return visitor(uint8_t{});
  if (dtype.bits == 16) return visitor(uint16_t{});
  return dtype.bits == 32 ? visitor(uint32_t{}) : visitor(uint64_t{});
}

/// The unsigned integer of the size of `dtype`, for moving elements about.
template <typename Visitor>
auto visit_bits(DataType dtype, const Visitor& visitor) {
  return dtype.bits == 128 ? visitor(__uint128_t{}) : visit_unsigned(dtype, visitor);
}

template <typename Visitor>
auto visit_integer(DataType dtype, const Visitor& visitor) {
  if (!dtype.is_signed()) return visit_unsigned(dtype, visitor);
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
