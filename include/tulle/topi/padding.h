// Borders around a tensor, as in NumPy's pad, and their gradient.
#pragma once

#include <string>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// One thing for each end of an axis: a width, or a value.
struct Ends {
  Expr before = 0;
  Expr after = 0;
};

/// What surrounds `a b c` with a width of 2.
enum class PadMode : uint8_t {
  kConstant,   ///< 0 0 a b c 0 0
  kEdge,       ///< a a a b c c c
  kReflect,    ///< c b a b c b a; widths must be below the length.
  kSymmetric,  ///< b a a b c c b; widths must not exceed the length.
};

/// `widths` has an entry for each axis. So has `values`, for kConstant, unless they are all zero;
/// a corner takes the value of the later axis. `name` is the result's, and starts error messages.
Tensor pad(const Tensor& x, const std::vector<Ends>& widths, PadMode mode = PadMode::kConstant,
           const std::vector<Ends>& values = {}, const std::string& name = "pad");

/// For each element of `pad`'s input, the sum of `dy` over the places that it was copied to.
Tensor pad_backward(const Tensor& dy, const std::vector<Ends>& widths, PadMode mode);

}  // namespace tulle::topi
