#include "linalg/accuracy.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "tulle/base/error.h"

namespace tulle::linalg_test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int digits(DataType type) { return type.bits == 32 ? 24 : 53; }

/// The relative error of `count` roundings to `bits` bits: (1 + u)ⁿ - 1.
double growth(int64_t count, int bits) {
  return std::expm1(static_cast<double>(count) * std::ldexp(1.0, -bits));
}

/// 0 if `actual` is the infinity that `exact` rounds to.
Wide distance(double actual, Wide exact, DataType type) {
  if (std::isfinite(actual)) return magnitude_of(actual - exact);
  const double nearest = type.bits == 32 ? static_cast<float>(exact) : static_cast<double>(exact);
  return actual == nearest ? 0 : kInfinity;
}

}  // namespace

Wide square_root(Wide value) {
  const Wide guess = std::sqrt(static_cast<long double>(value));
  return guess == 0 ? 0 : (guess + value / guess) / 2;
}

Sum& Sum::add(Wide term) {
  value += term;
  magnitude += magnitude_of(term);
  ++roundings;
  return *this;
}

Sum& Sum::scale(double factor) {
  value *= factor;
  magnitude *= std::abs(factor);
  ++roundings;
  return *this;
}

Wide ulp_at(Wide value, DataType type) {
  const int lowest = type.bits == 32 ? -126 : -1022;
  const auto size = static_cast<long double>(magnitude_of(value));
  const int exponent = size == 0 ? lowest : std::max(std::ilogb(size), lowest);
  return std::ldexp(1.0L, exponent + 1 - digits(type));
}

double ulp_error(double actual, Wide exact, DataType type) {
  return static_cast<double>(distance(actual, exact, type) / ulp_at(exact, type));
}

Wide error_bound(const Sum& sum, DataType type, Precision precision) {
  if (sum.magnitude == 0) return 0;
  // A product that is subnormal loses up to one step of those numbers, however small it is.
  const Wide underflow = sum.roundings * ulp_at(0, type);
  if (precision == Precision::kWorking)
    return growth(sum.roundings, digits(type)) * sum.magnitude + underflow;
  // A pair of numbers loses a few bits against one of twice the length.
  const int bits = precision == Precision::kTwice ? 2 * digits(type) - 2 : 53;
  return ulp_at(sum.value, type) + growth(sum.roundings, bits) * sum.magnitude + underflow;
}

Accuracy measure(const std::vector<double>& actual, const std::vector<Sum>& exact, DataType type,
                 Precision precision) {
  Accuracy result;
  if (actual.size() != exact.size()) {
    result.fault = concat("there are ", actual.size(), " elements, not ", exact.size());
    return result;
  }
  result.count = static_cast<int64_t>(actual.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = ulp_error(actual[i], exact[i].value, type);
    result.least = i == 0 ? error : std::min(result.least, error);
    result.most = std::max(result.most, error);
    result.mean += error / static_cast<double>(result.count);
    const Wide bound = error_bound(exact[i], type, precision);
    if (!result.fault.empty() || distance(actual[i], exact[i].value, type) <= bound) continue;
    result.fault = concat(std::setprecision(17), "element ", i, " is ", actual[i], ", not ",
                          static_cast<double>(exact[i].value), std::setprecision(3), ": that is ",
                          error, " ULP, and its bound is ",
                          static_cast<double>(bound / ulp_at(exact[i].value, type)));
  }
  return result;
}

std::ostream& operator<<(std::ostream& out, const Accuracy& accuracy) {
  return out << concat(std::setprecision(3), "min ", accuracy.least, ", max ", accuracy.most,
                       ", mean ", accuracy.mean, " ULP over ", accuracy.count);
}

}  // namespace tulle::linalg_test
