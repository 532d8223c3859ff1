#include "matrix/tuning_check.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace tulle::topi::matrix {
namespace {

using runtime::NDArray;

/// Its square fits in an int8 and in a bfloat16.
constexpr int kLargestFactor = 11;

/// The layout of a binary floating type.
struct Floating {
  int fraction_bits;
  int bias;

  explicit Floating(DataType type)
      : fraction_bits(type.bits == 64                ? 52
                      : type.bits == 32              ? 23
                      : type == DataType::bfloat16() ? 7
                                                     : 10),
        bias((1 << (type.bits - fraction_bits - 2)) - 1) {}

  double epsilon() const { return std::ldexp(1.0, -fraction_bits); }
  double least_normal() const { return std::ldexp(1.0, 1 - bias); }
  /// A value below this cannot round to infinity.
  double safe_limit() const { return std::ldexp(1.0, bias); }
};

template <typename Element>
Element element(const NDArray& array, int64_t position) {
  return array.data<const Element>()[position];
}

/// Extended to 64 bits as its type asks.
uint64_t integer_at(const NDArray& array, int64_t position) {
  const DataType type = array.dtype();
  const int spare = 64 - type.bits;
  const uint64_t bits = type.bits == 8    ? element<uint8_t>(array, position)
                        : type.bits == 16 ? element<uint16_t>(array, position)
                        : type.bits == 32 ? element<uint32_t>(array, position)
                                          : element<uint64_t>(array, position);
  if (type.is_bool()) return bits != 0 ? 1 : 0;
  return type.is_signed() ? static_cast<int64_t>(bits << spare) >> spare : bits;
}

double real_at(const NDArray& array, int64_t position) {
  const DataType type = array.dtype();
  if (type == DataType::floating(32)) return element<float>(array, position);
  if (type == DataType::floating(64)) return element<double>(array, position);
  const uint64_t bits = integer_at(array, position);
  if (type.is_signed()) return static_cast<double>(static_cast<int64_t>(bits));
  if (!type.is_float()) return static_cast<double>(bits);

  const Floating format(type);
  const int one = 1 << format.fraction_bits;
  const int exponent = static_cast<int>(bits & 0x7fff) / one;
  const int fraction = static_cast<int>(bits) % one;
  if (exponent > 2 * format.bias) return std::numeric_limits<double>::quiet_NaN();
  const double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : one + fraction,
                                      exponent - format.bias - format.fraction_bits);
  return bits >= 0x8000 ? -magnitude : magnitude;
}

/// Of a small integer that is not zero.
uint64_t bits_of(int value, DataType type) {
  if (!type.is_float()) return static_cast<int64_t>(value);
  const Floating format(type);
  const int exponent = std::ilogb(value);
  const uint64_t fraction = uint64_t(std::abs(value) - (1 << exponent))
                            << (format.fraction_bits - exponent);
  return uint64_t{value < 0} << (type.bits - 1) |
         uint64_t(exponent + format.bias) << format.fraction_bits | fraction;
}

std::vector<int8_t> draw_factors(int64_t count, DataType type, std::minstd_rand& random) {
  std::vector<int8_t> factors(count, 1);
  if (type.is_bool()) return factors;
  for (int8_t& factor : factors) {
    const auto size = static_cast<int>(1 + random() % kLargestFactor);
    const bool negative = type.code != DataType::Code::kUInt && random() % 2 == 0;
    factor = static_cast<int8_t>(negative ? -size : size);
  }
  return factors;
}

runtime::Shape shape_for(const Trial& trial, int64_t rows) {
  if (trial.job.widths.is_vector()) return {rows};
  return trial.job.transposed ? runtime::Shape{trial.width, rows}
                              : runtime::Shape{rows, trial.width};
}

NDArray on_host(const NDArray& array) {
  return array.device().is_cpu() ? array : NDArray::empty(array.shape(), array.dtype());
}

void copy_unless_same(const NDArray& source, const NDArray& destination) {
  if (source.device() != destination.device()) destination.copy_from(source);
}

}  // namespace

template <typename Visit>
void ScratchProduct::for_each_element(int64_t rows, const Visit& visit) const {
  const auto width = static_cast<int64_t>(column_factors_.size());
  int64_t position = 0;
  for (int64_t outer = 0; outer < (transposed_ ? width : rows); ++outer) {
    for (int64_t inner = 0; inner < (transposed_ ? rows : width); ++inner) {
      visit(position++, transposed_ ? inner : outer, transposed_ ? outer : inner);
    }
  }
}

ScratchProduct::ScratchProduct(const Trial& trial)
    : transposed_(trial.job.transposed),
      sums_(trial.pattern.rows),
      dense_(NDArray::empty(shape_for(trial, trial.pattern.columns), trial.job.dense_type,
                            trial.device)),
      out_(NDArray::empty(shape_for(trial, trial.pattern.rows), trial.result_type, trial.device)) {
  const DataType type = dense_.dtype();
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every search sees the same.
  const std::vector<int8_t> row_factors = draw_factors(trial.pattern.columns, type, random);
  column_factors_ = draw_factors(dense_.rank() == 1 ? 1 : trial.width, type, random);

  std::array<uint64_t, 256> encoded{};
  for (int value = -127; value <= 127; ++value) {
    if (value != 0) encoded[value + 128] = bits_of(value, type);
  }
  const NDArray dense = on_host(dense_);
  for_each_element(trial.pattern.columns, [&](int64_t position, int64_t row, int64_t column) {
    std::memcpy(dense.data<char>() + position * type.bytes(),
                &encoded[row_factors[row] * column_factors_[column] + 128], type.bytes());
  });
  copy_unless_same(dense, dense_);

  const NDArray data = trial.data();
  trial.pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t row = 0; row < trial.pattern.rows; ++row) {
      RowSum& sum = sums_[row];
      for (int64_t position = indptr[row]; position < indptr[row + 1]; ++position) {
        const int8_t factor = row_factors[indices[position]];
        const double term = real_at(data, position) * factor;
        sum.real += term;
        sum.magnitude += std::abs(term);
        sum.wrapped += integer_at(data, position) * factor;
        ++sum.terms;
      }
    }
  });
}

void ScratchProduct::run(const Trial::Run& product, int64_t calls) const {
  for (int64_t call = 0; call < calls; ++call) product(dense_, out_);
  out_.device().synchronize();
}

bool ScratchProduct::is_right(const Trial::Run& product) const {
  const DataType type = out_.dtype();
  const NDArray out = on_host(out_);
  // These bytes are NaN in every floating type, and wipe out the last candidate's answer.
  std::memset(out.data(), 0xff, out.size() * type.bytes());
  copy_unless_same(out, out_);
  run(product, 1);
  copy_unless_same(out_, out);

  bool right = true;
  const auto rows = static_cast<int64_t>(sums_.size());
  if (!type.is_float()) {
    for_each_element(rows, [&](int64_t position, int64_t row, int64_t column) {
      const uint64_t expected = sums_[row].wrapped * column_factors_[column];
      right &= (integer_at(out, position) - expected) << (64 - type.bits) == 0;
    });
    return right;
  }

  const Floating result(type);
  const Floating summed(DataType::floating(type.bits == 64 ? 64 : 32));
  const double per_term = summed.epsilon();
  const double last_rounding = result.epsilon();
  const double underflow = result.least_normal();
  const double limit = result.safe_limit();
  for_each_element(rows, [&](int64_t position, int64_t row, int64_t column) {
    const RowSum& sum = sums_[row];
    const double expected = sum.real * column_factors_[column];
    const double magnitude = sum.magnitude * std::abs(column_factors_[column]);
    // Past the limit, or with a NaN among the terms, the order of summing may decide.
    if (!(magnitude < limit)) return;
    const auto terms = static_cast<double>(sum.terms);
    const double tolerance =
        (terms + 2) * per_term * magnitude + last_rounding * std::abs(expected) + terms * underflow;
    right &= std::abs(real_at(out, position) - expected) <= tolerance;
  });
  return right;
}

}  // namespace tulle::topi::matrix
