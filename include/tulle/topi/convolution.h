// Convolutions over any number of spatial axes, and their gradients.
//
// Images are [N, C, spatial...] and filters [F, C / groups, spatial...]. As in neural networks, the
// filter is not mirrored. Products of float16 are summed in float32, and rounded once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// How a filter moves along one spatial axis. Output `o` and tap `r` meet at the input's position
/// `o * stride + r * dilation - before`.
struct ConvolutionAxis {
  int64_t stride = 1;
  int64_t before = 0;  ///< Zeros in front of the input.
  int64_t after = 0;   ///< Zeros behind it.
  int64_t dilation = 1;
};

struct Convolution {
  std::vector<ConvolutionAxis> axes;
  int64_t groups = 1;
};

/// The shape of the result. Throws, in the name of `caller`, if the three do not fit together. All
/// lengths but N must be constants.
Shape convolution_shape(const std::string& caller, const Shape& input, const Shape& filter,
                        const Convolution& geometry);

/// `bias` is [F].
Tensor convolution(const Tensor& x, const Tensor& w, const std::optional<Tensor>& bias,
                   const Convolution& geometry);

/// The gradient of the input, for the gradient `dy` of the result.
Tensor convolution_backward_data(const Tensor& dy, const Tensor& w, const Shape& input_shape,
                                 const Convolution& geometry);

/// The gradient of the filter.
Tensor convolution_backward_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                                   const Convolution& geometry);

}  // namespace tulle::topi
