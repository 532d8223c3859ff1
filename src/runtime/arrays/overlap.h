// Whether strided arrays share bytes.
//
// Comparing address ranges is not enough: the left and right halves of a matrix interleave without
// touching. The exact question is a bounded knapsack, which is instant for the layouts that slicing
// gives. For a layout that takes too long, the answer is "they may".
#pragma once

#include "tulle/runtime/dl_tensor.h"

namespace tulle::runtime {

/// Requires tensors that have a span.
bool may_overlap(const DLTensor& a, const DLTensor& b);

/// Whether two coordinates may name the same element, as in a broadcast view.
bool may_overlap_itself(const DLTensor& tensor);

}  // namespace tulle::runtime
