// Compares the two triangles of a square matrix, for files of undirected graphs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tulle/sparse/csr.h"

namespace tulle::sparse {

struct Asymmetry {
  using Coordinates = std::pair<int64_t, int64_t>;

  /// The first entry without a mirror image, and the first whose image has another value.
  std::optional<Coordinates> lone;
  std::optional<Coordinates> unequal;
};

/// The value at (column, row), or null.
template <typename Index, typename Value>
const Value* mirror_image(const Csr<Index, Value>& csr, Index row, Index column) {
  const auto end = csr.indices.begin() + csr.indptr[column + 1];
  const auto found = std::lower_bound(csr.indices.begin() + csr.indptr[column], end, row);
  return found != end && *found == row ? &csr.data[found - csr.indices.begin()] : nullptr;
}

template <typename Index, typename Value, typename Visit>
void for_each_entry(const Csr<Index, Value>& csr, const Visit& visit) {
  for (Index row = 0; row < csr.rows; ++row) {
    for (Index position = csr.indptr[row]; position < csr.indptr[row + 1]; ++position) {
      visit(row, csr.indices[position], csr.data[position]);
    }
  }
}

template <typename Index, typename Value>
Asymmetry find_asymmetry(const Csr<Index, Value>& csr) {
  Asymmetry found;
  // Rows are visited in order, so each is asked for its columns in order.
  std::vector<Index> cursors(csr.indptr);
  for_each_entry(csr, [&](Index row, Index column, Value value) {
    Index& cursor = cursors[column];
    const Index end = csr.indptr[column + 1];
    while (cursor < end && csr.indices[cursor] < row) ++cursor;
    if (cursor == end || csr.indices[cursor] != row) {
      if (!found.lone) found.lone = {row, column};
    } else if (const Value image = csr.data[cursor];
               image != value && !(std::isnan(std::real(image)) && std::isnan(std::real(value))) &&
               !found.unequal) {
      found.unequal = {row, column};
    }
  });
  return found;
}

}  // namespace tulle::sparse
