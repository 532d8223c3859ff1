// Convolutions whose filter is a sparse matrix [F, C / groups · R · S].
//
// The work is in proportion to the stored entries, and an entry that is not stored takes no part.
// Types are as in a sparse product.
#pragma once

#include <array>

#include "tulle/base/target.h"
#include "tulle/runtime/ndarray.h"
#include "tulle/topi/convolution.h"
#include "tulle/topi/formats.h"

namespace tulle::topi {

/// All that decides how a filter's entries are arranged.
struct FilterForm {
  int64_t filters = 0;
  int64_t columns = 0;
  /// R and S.
  std::array<int64_t, 2> kernel = {1, 1};
  int64_t groups = 1;
  /// Whether it is for the gradient of the input.
  bool backward = false;
};

/// Host arrays of int32, whose layout may change between versions.
struct FilterArrangement {
  /// For each position, the number of the entry that goes there.
  runtime::NDArray sources;
  runtime::NDArray taps;
  runtime::NDArray starts;
};

/// `rows` and `columns` are the coordinates of the entries. Throws ValueError if one lies outside.
FilterArrangement arrange_filter(const FilterForm& form, const std::vector<int64_t>& rows,
                                 const std::vector<int64_t>& columns);

/// The length of FilterArrangement::starts.
int64_t count_filter_starts(const FilterForm& form);

/// An arrangement in a definition, with the values in the order of its `sources`.
struct SparseFilter {
  FilterForm form;
  Tensor values;
  Tensor taps;
  Tensor starts;
};

/// For `x` [N, C, H, W], or [N, C, L] with one axis and an R of 1. `target` chooses the tiles; the
/// result is right on any.
Tensor sparse_convolution(const Tensor& x, const SparseFilter& w,
                          const std::vector<ConvolutionAxis>& axes, const Target& target = {});

/// The gradient of an input whose images have `size`, for a filter that is arranged `backward`.
Tensor sparse_convolution_backward_data(const Tensor& dy, const SparseFilter& w,
                                        const std::vector<int64_t>& size,
                                        const std::vector<ConvolutionAxis>& axes,
                                        const Target& target = {});

/// A 1×1 convolution of NCHW or, with `channels_last`, NHWC images with a plain `weight` [F, C].
Tensor sparse_conv2d(const Tensor& images, const CompressedRows& weight, bool channels_last,
                     const Target& target = {});

}  // namespace tulle::topi
