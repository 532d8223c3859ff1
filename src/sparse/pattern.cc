#include "tulle/sparse/pattern.h"

#include <algorithm>
#include <cmath>

namespace tulle::sparse {

RowStatistics row_statistics(const Pattern& pattern) {
  RowStatistics found;
  if (pattern.rows == 0) return found;
  found.mean = static_cast<double>(pattern.entries()) / static_cast<double>(pattern.rows);
  double squares = 0;
  pattern.visit([&](const auto* indptr, const auto* /*indices*/) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      const int64_t length = indptr[row + 1] - indptr[row];
      const double excess = static_cast<double>(length) - found.mean;
      squares += excess * excess;
      found.longest = std::max(found.longest, length);
      found.empty_rows += length == 0 ? 1 : 0;
    }
  });
  found.deviation = std::sqrt(squares / static_cast<double>(pattern.rows));
  return found;
}

}  // namespace tulle::sparse
