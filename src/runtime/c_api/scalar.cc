#include "runtime/c_api/scalar.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

template <typename Number>
Number load(const void* address) {
  Number number;
  std::memcpy(&number, address, sizeof number);
  return number;
}

/// Decodes float16, which has 10 bits of fraction, or bfloat16, which has 7.
double short_float(uint16_t bits, int fraction_bits) {
  const int top_exponent = 0x7fff >> fraction_bits;
  const int exponent = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const double sign = (bits & 0x8000) != 0 ? -1 : 1;
  if (exponent == top_exponent) {
    return fraction == 0 ? sign * std::numeric_limits<double>::infinity() : std::nan("");
  }
  const int scale = -(top_exponent / 2) - fraction_bits;
  return exponent == 0 ? sign * std::ldexp(fraction, 1 + scale)
                       : sign * std::ldexp(fraction + (1 << fraction_bits), exponent + scale);
}

template <typename Signed>
Value integer(const void* address, DataType dtype) {
  if (dtype.is_signed()) return load<Signed>(address);
  return load<std::make_unsigned_t<Signed>>(address);
}

Value number_at(const void* address, DataType dtype) {
  if (dtype.is_bool()) return load<uint8_t>(address) != 0;
  if (dtype.is_float()) {
    if (dtype.bits == 64) return load<double>(address);
    if (dtype.bits == 32) return double{load<float>(address)};
    return short_float(load<uint16_t>(address), dtype == DataType::bfloat16() ? 7 : 10);
  }
  switch (dtype.bits) {
    case 8: return integer<int8_t>(address, dtype);
    case 16: return integer<int16_t>(address, dtype);
    case 32: return integer<int32_t>(address, dtype);
    default: return integer<int64_t>(address, dtype);
  }
}

}  // namespace

Value read_scalar(const DLTensor& tensor, const Function& function, int position) {
  const auto label = [&] { return function.argument_label(position) + " is a scalar"; };
  const std::optional<DataType> dtype = from_dl_type(tensor.dtype);
  if (tensor.ndim != 0) {
    throw TypeError(label(), " and must have rank 0, but has rank ", tensor.ndim);
  }
  if (!dtype || dtype->is_complex()) {
    throw TypeError(label(), " and must be a real number, but has dtype ",
                    dl_type_name(tensor.dtype));
  }
  if (!device_of(tensor).is_cpu()) {
    throw ValueError(label(), " and must be in host memory, but is on ", device_of(tensor).name());
  }
  if (tensor.data == nullptr) throw ValueError(label(), ", but has a null data pointer");
  return number_at(address_of(tensor), *dtype);
}

}  // namespace tulle::runtime
