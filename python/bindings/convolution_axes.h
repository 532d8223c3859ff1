// The spatial axes of a convolution, as Python passes them.
#pragma once

#include <array>
#include <vector>

#include "tulle/topi/convolution.h"

namespace tulle::python {

/// Stride, the padding before and after, and dilation.
using Axes = std::vector<std::array<int64_t, 4>>;

inline std::vector<topi::ConvolutionAxis> axes_of(const Axes& given) {
  std::vector<topi::ConvolutionAxis> axes;
  axes.reserve(given.size());
  for (const auto& [stride, before, after, dilation] : given)
    axes.push_back({stride, before, after, dilation});
  return axes;
}

}  // namespace tulle::python
