// Convolutions whose filter is a sparse matrix [F, C / groups · R · S].
//
// The work is in proportion to the stored entries, and an entry that is not stored takes no part.
// Types are as in a sparse product. A filter that is given as tensors must be in the format
// "filter", with `backward` set for the gradient.
#pragma once

#include "tulle/topi/convolution.h"
#include "tulle/topi/operand.h"

namespace tulle::topi {

/// For `x` [N, C, H, W] and a `kernel` of R and S, or for `x` [N, C, L] and one of S alone.
/// `target` chooses the tiles; the result is right on any.
Tensor sparse_convolution(const Tensor& x, const SparseOperand& w,
                          const std::vector<int64_t>& kernel, const Convolution& geometry,
                          const Target& target = {});

/// The gradient of an input whose images have `size`.
Tensor sparse_convolution_backward_data(const Tensor& dy, const SparseOperand& w,
                                        const std::vector<int64_t>& size,
                                        const std::vector<int64_t>& kernel,
                                        const Convolution& geometry, const Target& target = {});

/// A 1×1 convolution of NCHW or, with `channels_last`, NHWC images with a plain `weight` [F, C].
Tensor sparse_conv2d(const Tensor& images, const CompressedRows& weight, bool channels_last,
                     const Target& target = {});

}  // namespace tulle::topi
