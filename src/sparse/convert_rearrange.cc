// Moves the entries of a checked matrix about, whatever their values mean.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "sparse/elements.h"
#include "tulle/sparse/convert.h"
#include "tulle/sparse/parts.h"

namespace tulle::sparse {
namespace {

using runtime::NDArray;

NDArray zeros(const runtime::Shape& shape, DataType dtype) {
  NDArray array = NDArray::empty(shape, dtype);
  std::memset(array.data(), 0, array.size() * dtype.bytes());
  return array;
}

/// Gives `move(result, data, i, positions[i])` for every i.
template <typename Move>
NDArray permute(const NDArray& data, const NDArray& positions, const Move& move) {
  const int64_t count = positions.size();
  NDArray result = NDArray::empty(positions.shape(), data.dtype());
  visit_bits(data.dtype(), [&](auto bits) {
    visit_index(positions.dtype(), [&](auto index) {
      auto* to = result.data<decltype(bits)>();
      const auto* from = data.data<const decltype(bits)>();
      const auto* position = positions.data<const decltype(index)>();
      in_parts(count, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) move(to, from, i, position[i]);
      });
    });
  });
  return result;
}

/// As std::lower_bound, without the branches that a short row would mispredict.
template <typename Index>
const Index* first_from(const Index* first, const Index* end, int64_t column) {
  int64_t length = end - first;
  for (; length > 1; length -= length / 2) first += first[length / 2 - 1] < column ? length / 2 : 0;
  return first + (length == 1 && *first < column);
}

}  // namespace

NDArray gather(const NDArray& data, const NDArray& positions) {
  if (data.size() == 0) return zeros(positions.shape(), data.dtype());
  return permute(data, positions, [](auto* to, const auto* from, int64_t i, int64_t position) {
    // Padding would defeat a branch, so it reads the first element and masks that.
    const int64_t mask = ~(position >> 63);
    to[i] = from[position & mask] & mask;
  });
}

NDArray scatter(const NDArray& data, const NDArray& positions) {
  return permute(data, positions, [](auto* to, const auto* from, int64_t i, int64_t position) {
    to[position] = from[i];
  });
}

Transposition transpose(const Pattern& pattern) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    using Index = std::decay_t<decltype(*indices)>;
    const int64_t entries = pattern.entries();
    Transposition result{
        {pattern.columns, pattern.rows, zeros({pattern.columns + 1}, pattern.indptr.dtype()),
         uninitialised<Index>(entries)},
        uninitialised<Index>(entries)};
    // Each new row's end starts at its beginning, and moves up as the row fills.
    Index* const ends = result.pattern.indptr.template data<Index>() + 1;
    auto* const coordinates = result.pattern.indices.template data<Index>();
    auto* const sources = result.sources.template data<Index>();
    for (int64_t i = 0; i < entries; ++i) ++ends[indices[i]];
    std::exclusive_scan(ends, ends + pattern.columns, ends, Index{0});
    for (Index row = 0; row < pattern.rows; ++row) {
      for (Index i = indptr[row]; i < indptr[row + 1]; ++i) {
        const Index position = ends[indices[i]]++;
        coordinates[position] = row;
        sources[position] = i;
      }
    }
    return result;
  });
}

NDArray expand(const Compressed& matrix, bool transposed) {
  const int64_t rows = matrix.pattern.rows;
  const int64_t columns = matrix.pattern.columns;
  NDArray dense = zeros(transposed ? runtime::Shape{columns, rows} : runtime::Shape{rows, columns},
                        matrix.data.dtype());
  visit_bits(dense.dtype(), [&](auto bits) {
    auto* to = dense.data<decltype(bits)>();
    const auto* values = matrix.data.data<const decltype(bits)>();
    matrix.pattern.visit([&](const auto* indptr, const auto* indices) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = indptr[row]; i < indptr[row + 1]; ++i) {
          to[transposed ? indices[i] * rows + row : row * columns + indices[i]] = values[i];
        }
      }
    });
  });
  return dense;
}

NDArray diagonal(const Compressed& matrix) {
  const int64_t length = std::min(matrix.pattern.rows, matrix.pattern.columns);
  NDArray result = zeros({length}, matrix.data.dtype());
  visit_bits(result.dtype(), [&](auto bits) {
    auto* to = result.data<decltype(bits)>();
    const auto* values = matrix.data.data<const decltype(bits)>();
    matrix.pattern.visit([&](const auto* indptr, const auto* indices) {
      const auto search = [=](int64_t first, int64_t last) {
        for (int64_t row = first; row < last; ++row) {
          const auto* end = indices + indptr[row + 1];
          const auto* found = first_from(indices + indptr[row], end, row);
          if (found != end && *found == row) to[row] = values[found - indices];
        }
      };
      runtime::parallel_for(0, length, search, threads_for(matrix.pattern.entries()));
    });
  });
  return result;
}

}  // namespace tulle::sparse
