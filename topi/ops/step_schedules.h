// The loop nests of a recurrent layer's own products.
#pragma once

#include "schedule/loop_nest.h"

namespace tulle::topi {

/// A dense recurrent weight is packed once, as [panel, depth, kPanelWidth].
constexpr int64_t kPanelWidth = 16;

/// For a compute that finishes the `sums` of one step in place. Both are [step, sample, feature].
SharedNest dense_step(const Tensor& sums);

/// For a vector of sums, each along rows that are worth storing first.
SharedNest sums_along_stored_rows();

}  // namespace tulle::topi
