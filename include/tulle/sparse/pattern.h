// Where a sparse matrix stores its entries.
#pragma once

#include <cstdint>

#include "tulle/runtime/ndarray.h"

namespace tulle::sparse {

/// CSR structure on the host, already checked: offsets run from 0 to the number of entries, and
/// each row's coordinates are in range and strictly increase. Both arrays are compact, are never
/// written, and are int32 or are int64.
struct Pattern {
  int64_t rows;
  int64_t columns;
  runtime::NDArray indptr;
  runtime::NDArray indices;

  int64_t entries() const { return indices.size(); }

  /// Gives `visitor(indptr, indices)`, as pointers of their own type.
  template <typename Visitor>
  auto visit(const Visitor& visitor) const {
    return indices.dtype().bits == 32
               ? visitor(indptr.data<const int32_t>(), indices.data<const int32_t>())
               : visitor(indptr.data<const int64_t>(), indices.data<const int64_t>());
  }
};

/// Of the number of entries in a row.
struct RowStatistics {
  double mean = 0;
  double deviation = 0;
  int64_t longest = 0;
  int64_t empty_rows = 0;
};

RowStatistics row_statistics(const Pattern& pattern);

}  // namespace tulle::sparse
