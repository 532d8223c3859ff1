// Changes the type of values, by way of a 64-bit type that holds each exactly.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "sparse/elements.h"
#include "tulle/base/error.h"
#include "tulle/runtime/reuse.h"
#include "tulle/sparse/convert.h"

namespace tulle::sparse {
namespace {

using runtime::NDArray;

/// float16 or bfloat16, which C++17 lacks.
class ShortFloat {
 public:
  explicit ShortFloat(DataType dtype)
      : fraction_bits_(dtype == DataType::bfloat16() ? 7 : 10),
        least_exponent_(dtype == DataType::bfloat16() ? -126 : -14),
        infinity_(kMagnitude >> fraction_bits_ << fraction_bits_) {}

  double decode(uint16_t bits) const {
    const int magnitude = bits & kMagnitude;
    const int steps = std::max((magnitude >> fraction_bits_) - 1, 0);
    double value =
        std::ldexp(magnitude - (steps << fraction_bits_), least_exponent_ + steps - fraction_bits_);
    if (magnitude >= infinity_) value = magnitude == infinity_ ? HUGE_VAL : std::nan("");
    return bits > kMagnitude ? -value : value;
  }

  uint16_t encode(double value) const {
    int magnitude = std::isnan(value) ? kMagnitude : infinity_;
    if (std::isfinite(value)) {
      // A significand that rounds up to the next power of two carries into the exponent.
      const int exponent = std::max(std::ilogb(value), least_exponent_);
      const auto significand = std::lrint(std::ldexp(std::abs(value), fraction_bits_ - exponent));
      magnitude = std::min(infinity_, ((exponent - least_exponent_) << fraction_bits_) +
                                          static_cast<int>(significand));
    }
    return static_cast<uint16_t>(magnitude + (std::signbit(value) ? kMagnitude + 1 : 0));
  }

 private:
  static constexpr int kMagnitude = 0x7fff;

  int fraction_bits_;
  int least_exponent_;
  int infinity_;
};

template <typename Integer, typename Wide>
bool holds(Wide value) {
  using Limits = std::numeric_limits<Integer>;
  if constexpr (std::is_floating_point_v<Wide>) {
    return std::trunc(value) >= static_cast<Wide>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  } else {
    return value > 0 ? static_cast<uint64_t>(value) <= uint64_t{Limits::max()}
                     : static_cast<int64_t>(value) >= int64_t{Limits::min()};
  }
}

template <typename Wide>
void load(const NDArray& data, int64_t first, int64_t count, Wide* wide) {
  const DataType dtype = data.dtype();
  const auto read = [&](auto zero, const auto& widen) {
    const auto* from = data.data<const decltype(zero)>() + first;
    std::transform(from, from + count, wide, widen);
  };
  const auto as_wide = [](auto value) { return static_cast<Wide>(value); };
  if constexpr (std::is_floating_point_v<Wide>) {
    if (dtype.bits == 64) return read(double{}, as_wide);
    if (dtype.bits == 32) return read(float{}, as_wide);
    read(uint16_t{}, [format = ShortFloat(dtype)](uint16_t bits) { return format.decode(bits); });
  } else {
    if (dtype.is_bool()) return read(uint8_t{}, [](uint8_t byte) { return byte != 0; });
    visit_integer(dtype, [&](auto zero) { read(zero, as_wide); });
  }
}

/// The least magnitude that a floating type rounds to infinity.
double end_of(DataType dtype) {
  if (dtype == DataType::bfloat16()) return 0x1.ffp127;
  return dtype.bits == 16 ? 0x1.ffep15 : dtype.bits == 32 ? 0x1.ffffffp127 : HUGE_VAL;
}

template <typename Wide>
void store(const Wide* wide, int64_t first, int64_t count, const NDArray& result,
           Overflow overflow) {
  const DataType dtype = result.dtype();
  const auto write = [&](const auto& narrow) {
    std::transform(wide, wide + count, result.data<decltype(narrow(Wide{}))>() + first, narrow);
  };
  const auto require = [&](const auto& fits) {
    const Wide* misfit = std::find_if_not(wide, wide + count, fits);
    if (misfit == wide + count) return;
    throw ValueError("sparse: data[", first + (misfit - wide), "] is ", *misfit, ", which ", dtype,
                     " cannot hold");
  };
  if (dtype.is_bool()) return write([](Wide value) -> uint8_t { return value != 0; });
  if (!dtype.is_float()) {
    return visit_integer(dtype, [&](auto zero) {
      using Integer = decltype(zero);
      require(holds<Integer, Wide>);
      write([](Wide value) { return static_cast<Integer>(value); });
    });
  }
  if (dtype.bits == 64) return write([](Wide value) { return static_cast<double>(value); });
  if (overflow == Overflow::kRefuse) {
    require([end = end_of(dtype)](Wide value) {
      const double magnitude = std::abs(static_cast<double>(value));
      return magnitude < end || !std::isfinite(magnitude);
    });
  }
  if (dtype.bits == 32) return write([](Wide value) { return static_cast<float>(value); });
  write([format = ShortFloat(dtype)](Wide value) {
    return format.encode(static_cast<double>(value));
  });
}

template <typename Wide>
void convert_through(const NDArray& data, const NDArray& result, Overflow overflow) {
  constexpr int64_t kChunk = 1024;
  std::array<Wide, kChunk> wide{};
  for (int64_t first = 0; first < data.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, data.size() - first);
    load(data, first, count, wide.data());
    store(wide.data(), first, count, result, overflow);
  }
}

/// The real and the imaginary parts of a compact array, in turn.
NDArray as_reals(const NDArray& array) {
  int64_t length = 2 * array.size();
  DLTensor tensor = array.tensor();
  tensor.dtype = runtime::to_dl_type(array.dtype().part());
  tensor.ndim = 1;
  tensor.shape = &length;
  tensor.strides = nullptr;
  return NDArray::borrow(tensor, std::make_shared<NDArray>(array), array.access());
}

void convert_complex(const NDArray& data, const NDArray& result, Overflow overflow) {
  const DataType dtype = result.dtype();
  if (!data.dtype().is_complex()) {
    const NDArray parts = as_reals(result);
    std::memset(result.data(), 0, result.size() * dtype.bytes());
    const NDArray reals = convert_values(data, dtype.part(), overflow);
    return parts.view({result.size()}, {2}).copy_from(reals.view({result.size()}, {1}));
  }
  if (dtype.is_complex()) {
    try {
      return convert_through<double>(as_reals(readable(data)), as_reals(result), overflow);
    } catch (const ValueError&) {
      throw ValueError("sparse: data has a value that ", dtype, " cannot hold");
    }
  }
  if (!dtype.is_bool()) {
    throw TypeError("sparse: data is ", data.dtype(), ", and would lose its imaginary part as ",
                    dtype, ". Take its real part or its magnitude first");
  }
  const NDArray wide = convert_values(data, DataType::complex(128));
  const auto* first = wide.data<const std::complex<double>>();
  std::transform(first, first + wide.size(), result.data<uint8_t>(),
                 [](std::complex<double> value) { return value != 0.0; });
}

}  // namespace

NDArray convert_values(const NDArray& data, DataType dtype, Overflow overflow) {
  NDArray result = NDArray::empty(data.shape(), dtype);
  if (data.dtype() == dtype) {
    runtime::copy_in_parallel(data, result);
  } else if (data.dtype().is_complex() || dtype.is_complex()) {
    convert_complex(data, result, overflow);
  } else if (data.dtype().is_float()) {
    convert_through<double>(readable(data), result, overflow);
  } else if (data.dtype().is_signed()) {
    convert_through<int64_t>(readable(data), result, overflow);
  } else {
    convert_through<uint64_t>(readable(data), result, overflow);
  }
  return result;
}

}  // namespace tulle::sparse
