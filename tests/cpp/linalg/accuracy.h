// Reference sums, the errors of results in units in the last place, and their bounds.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <vector>

#include "tulle/base/data_type.h"

namespace tulle::linalg_test {

/// Has 113 bits, so the product of two doubles is exact.
#ifdef __SIZEOF_FLOAT128__
using Wide = __float128;
#else
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 113);
#endif

inline Wide magnitude_of(Wide value) { return value < 0 ? -value : value; }
Wide square_root(Wide value);

/// What one element of a result should be, and what its bound needs to know of the terms.
struct Sum {
  Wide value = 0;
  /// The sum of the terms' magnitudes.
  Wide magnitude = 0;
  /// The most roundings that a term can pass through, in any order of addition.
  int64_t roundings = 0;

  Sum& add(Wide term);
  Sum& scale(double factor);
};

/// What an operation promises to work in.
enum class Precision : uint8_t {
  kWorking,  ///< The type of its result.
  kFloat64,  ///< And then one rounding.
  kTwice,    ///< Twice the precision of its result, and then one rounding.
};

/// The distance from one number of `type` to the next, at `value`.
Wide ulp_at(Wide value, DataType type);
/// Infinite for a NaN.
double ulp_error(double actual, Wide exact, DataType type);
/// The greatest error that roundings alone can cause.
Wide error_bound(const Sum& sum, DataType type, Precision precision);

struct Accuracy {
  int64_t count = 0;
  /// In ULP.
  double least = 0;
  double most = 0;
  double mean = 0;
  /// Describes the first element that is beyond its bound, or is empty.
  std::string fault;
};

Accuracy measure(const std::vector<double>& actual, const std::vector<Sum>& exact, DataType type,
                 Precision precision);
std::ostream& operator<<(std::ostream& out, const Accuracy& accuracy);

}  // namespace tulle::linalg_test
