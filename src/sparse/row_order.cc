#include "sparse/row_order.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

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

template <typename Index, typename Value>
void add_duplicates(Csr<Index, Value>& csr) {
  Index kept = 0;
  Index position = 0;
  for (int64_t row = 0; row < csr.rows; ++row) {
    const Index end = csr.indptr[row + 1];
    while (position < end) {
      const Index column = csr.indices[position];
      Value sum = csr.data[position++];
      for (; position < end && csr.indices[position] == column; ++position) {
        if constexpr (std::is_floating_point_v<Value>) {
          sum += csr.data[position];
        } else if (__builtin_add_overflow(sum, csr.data[position], &sum)) {
          throw ValueError("the entries at (", row, ", ", column,
                           "), counting from 0, add up to more than int64 holds");
        }
      }
      csr.indices[kept] = column;
      csr.data[kept++] = sum;
    }
    csr.indptr[row + 1] = kept;
  }
  csr.indices.resize(kept);
  csr.data.resize(kept);
}

template <typename Index, typename Value>
void order_rows(Csr<Index, Value>& csr) {
  std::atomic<bool> has_duplicates = false;
  std::atomic<bool> is_out_of_memory = false;
  const auto sort = [&](int64_t begin, int64_t end) {
    try {
      if (sort_rows(csr, begin, end)) has_duplicates = true;
    } catch (const std::bad_alloc&) {
      is_out_of_memory = true;
    }
  };
  runtime::parallel_for(0, csr.rows, sort,
                        csr.indices.size() < kLeastParallelEntries ? 1 : runtime::kMaxThreads);
  if (is_out_of_memory) throw std::bad_alloc();
  if (has_duplicates) add_duplicates(csr);
}

}  // namespace

AnyCsr sort_and_add_duplicates(AnyCsr matrix) {
  std::visit([](auto& csr) { order_rows(csr); }, matrix);
  return matrix;
}

}  // namespace tulle::sparse
