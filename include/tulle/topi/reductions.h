// Reductions over some of a tensor's axes.
//
// Floating sums, products, means and variances are worked out in float64 and rounded once.
#pragma once

#include <optional>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// What a reduction runs over.
struct Over {
  /// Negative ones count from the end. Absent for all.
  std::optional<std::vector<int>> axes;
  /// Whether the result keeps them, with length 1.
  bool keep = false;
};

/// These keep the type of `x`, but the sum and the product of bools are int32.
Tensor reduce_sum(const Tensor& x, const Over& over = {});
Tensor reduce_prod(const Tensor& x, const Over& over = {});
/// NaN if any element is. Over no elements, the highest or the lowest value of the type.
Tensor reduce_min(const Tensor& x, const Over& over = {});
Tensor reduce_max(const Tensor& x, const Over& over = {});
/// Whether all or any elements are not zero.
Tensor reduce_all(const Tensor& x, const Over& over = {});
Tensor reduce_any(const Tensor& x, const Over& over = {});

/// Of integers, these are float64.
Tensor mean(const Tensor& x, const Over& over = {});
/// The squared distances from the mean, summed and divided by their number less `ddof`.
Tensor variance(const Tensor& x, const Over& over = {}, double ddof = 0);
/// The sum of the magnitudes.
Tensor norm1(const Tensor& x, const Over& over = {});
/// The root of the sum of the squares, in one pass. It overflows or underflows only if the result
/// does. NaN if any element is.
Tensor norm2(const Tensor& x, const Over& over = {});

/// The position of the first NaN, or else of the first extreme element, counted row-major over the
/// reduced axes; -1 if there are none, or more than `type`, int32 or int64, can number.
Tensor argmin(const Tensor& x, const Over& over = {}, DataType type = DataType::signed_int(32));
Tensor argmax(const Tensor& x, const Over& over = {}, DataType type = DataType::signed_int(32));

}  // namespace tulle::topi
