#include "sparse/row_order.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "sparse/elements.h"
#include "tulle/base/error.h"
#include "tulle/sparse/scarce_memory.h"

namespace tulle::sparse {
namespace {

/// Below this, waking the threads costs more than they save.
constexpr size_t kLeastParallelEntries = size_t{1} << 16;

/// Says whether the rows hold duplicates.
template <typename Index, typename Value>
bool sort_rows(Csr<Index, Value>& csr, int64_t begin, int64_t end) {
  bool has_duplicates = false;
  std::vector<std::pair<Index, Index>> order;  // Coordinate, then position: a stable order.
  std::vector<Value> unsorted;
  for (int64_t row = begin; row < end; ++row) {
    Index* const indices = csr.indices.data() + csr.indptr[row];
    Value* const data = csr.data.data() + csr.indptr[row];
    const Index length = csr.indptr[row + 1] - csr.indptr[row];
    Index* const stop = indices + length;
    // Files list entries by row or by column, and either way arrive here sorted.
    if (std::adjacent_find(indices, stop, std::greater_equal<>()) == stop) continue;
    order.resize(length);
    for (Index i = 0; i < length; ++i) order[i] = {indices[i], i};
    std::sort(order.begin(), order.end());
    unsorted.assign(data, data + length);
    for (Index i = 0; i < length; ++i) {
      indices[i] = order[i].first;
      data[i] = unsorted[order[i].second];
    }
    has_duplicates = has_duplicates || std::adjacent_find(indices, stop) != stop;
  }
  return has_duplicates;
}

/// Nothing if the type cannot hold the sum, or would round the count of a pattern's entry.
template <typename Value>
std::optional<Value> sum_of(const Value* terms, int64_t count) {
  using Limits = std::numeric_limits<Value>;
  std::conditional_t<Limits::is_integer, __int128_t, decltype(Value() * 1.0)> sum = terms[0];
  for (int64_t i = 1; i < count; ++i) sum += terms[i];
  if constexpr (Limits::is_integer) {
    if (sum < Limits::min() || sum > Limits::max()) return std::nullopt;
  } else {
    const auto rounded = static_cast<Value>(sum);
    if (!is_finite(rounded) && std::all_of(terms, terms + count, is_finite<Value>))
      return std::nullopt;
    if (sum == static_cast<double>(count) && rounded != sum) return std::nullopt;
  }
  return static_cast<Value>(sum);
}

template <typename Index, typename Value>
void add_duplicates(Csr<Index, Value>& csr) {
  Index kept = 0;
  Index position = 0;
  for (int64_t row = 0; row < csr.rows; ++row) {
    const Index end = csr.indptr[row + 1];
    while (position < end) {
      const Index first = position++;
      const Index column = csr.indices[first];
      while (position < end && csr.indices[position] == column) ++position;
      const std::optional<Value> sum =
          position - first == 1 ? csr.data[first] : sum_of(&csr.data[first], position - first);
      if (!sum) {
        throw ValueError("the entries at (", row, ", ", column, "), counting from 0, add up to ",
                         "more than ", runtime::data_type_of<Value>(), " holds");
      }
      csr.indices[kept] = column;
      csr.data[kept++] = *sum;
    }
    csr.indptr[row + 1] = kept;
  }
  csr.indices.resize(kept);
  csr.data.resize(kept);
}

template <typename Index, typename Value>
void order_rows(Csr<Index, Value>& csr) {
  std::atomic<bool> has_duplicates = false;
  const auto sort = [&](int64_t begin, int64_t end) {
    if (sort_rows(csr, begin, end)) has_duplicates = true;
  };
  parallel_for_allocating(csr.rows, csr.indices.size() < kLeastParallelEntries ? 1 : csr.rows,
                          sort);
  if (has_duplicates) add_duplicates(csr);
}

}  // namespace

AnyCsr sort_and_add_duplicates(AnyCsr matrix) {
  std::visit([](auto& csr) { order_rows(csr); }, matrix);
  return matrix;
}

}  // namespace tulle::sparse
