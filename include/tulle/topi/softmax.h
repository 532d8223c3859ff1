// Softmax, its logarithm, and their gradients.
//
// Short floating types are worked on in float32 and rounded once. Sums are kept in float64, and
// those of float64 are compensated.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tulle/topi/elementwise.h"
#include "tulle/topi/operand.h"

namespace tulle::topi {

enum class SoftmaxAlgorithm : uint8_t {
  /// eˣ / Σeˣ as written, which is right only while eˣ stays in range.
  kFast,
  /// Subtracts the maximum first. A row that has a NaN or +∞, or only -∞, becomes NaN.
  kAccurate,
  /// The logarithm of that, accurate also where it is close to zero.
  kLog,
};

struct Softmax {
  /// Those along which the result sums to one. Negative ones count from the end.
  std::vector<int> axes{-1};
  SoftmaxAlgorithm algorithm = SoftmaxAlgorithm::kAccurate;
  /// The result is multiplied by `alpha`, and `beta` times `previous` is added before rounding.
  std::optional<Operand> alpha;
  std::optional<Operand> beta;
  std::optional<Tensor> previous;
  /// With this, the first axis holds the entries of that matrix, and the result sums to one over
  /// each of its rows instead of along `axes`.
  std::optional<SparseOperand> pattern;
};

Tensor softmax(const Tensor& x, const Softmax& options = {});

/// The gradient for x, from the result `y` and the gradient for that. Both have one type and shape.
Tensor softmax_gradient(const Tensor& y, const Tensor& dy, const Softmax& options = {});

}  // namespace tulle::topi
