// CSR with its rows in another order.
#pragma once

#include <functional>

#include "tulle/topi/layouts.h"

namespace tulle::topi::formats {

/// Sorts the rows by `key` of their length, which is not negative, with the highest first. Equal
/// rows keep their order. The structure is indices, indptr, the place of each row, and the row in
/// each place.
Inspection sort_rows(const sparse::Pattern& pattern, const Layout& layout,
                     const std::function<int64_t(int64_t)>& key);

/// The same structure, with the row `origins[k]` in place k.
Inspection order_rows(const sparse::Pattern& pattern, const Layout& layout,
                      const std::vector<int32_t>& origins);

}  // namespace tulle::topi::formats
