// CSR with its rows in the order of clusters, so that those which read the same rows of a dense
// operand run together.
#pragma once

#include <optional>
#include <vector>

#include "formats/planner.h"

namespace tulle::topi::formats {

/// The rows by cluster, and within one by length. There must be fewer than 2³¹.
std::vector<int32_t> cluster_order(const sparse::Pattern& pattern);

/// The pattern in this format, if the second cache then misses much less often in a dense operand
/// with rows of this size.
std::optional<Inspection> useful_clusters(const sparse::Pattern& pattern, int64_t row_bytes,
                                          const Target& target);

}  // namespace tulle::topi::formats
