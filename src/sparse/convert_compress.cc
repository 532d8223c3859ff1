// Checks users' arrays, and brings them into sorted CSR without duplicates.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "sparse/elements.h"
#include "sparse/long_rows.h"
#include "tulle/base/error.h"
#include "tulle/sparse/convert.h"
#include "tulle/sparse/parts.h"
#include "tulle/sparse/scarce_memory.h"

namespace tulle::sparse {
namespace {

using runtime::NDArray;

/// More than any memory holds, and little enough that arithmetic on sizes cannot overflow.
constexpr int64_t kMostSize = int64_t{1} << 56;

void expect_vector(const NDArray& array, const char* name) {
  if (array.rank() == 1) return;
  throw ValueError("sparse: ", name, " must have rank 1, but has shape ",
                   runtime::shape_text(array.shape().data(), array.rank()));
}

void expect_same_length(const NDArray& array, const char* name, const NDArray& other,
                        const char* other_name) {
  expect_vector(array, name);
  if (array.size() == other.size()) return;
  throw ValueError("sparse: ", name, " has ", array.size(), " elements, but ", other_name, " has ",
                   other.size());
}

NDArray index_array(const NDArray& array, const char* name) {
  expect_vector(array, name);
  // An empty list has no type, and NumPy makes it float64.
  if (array.size() == 0) return uninitialised<int32_t>(0);
  if (!array.dtype().is_integer()) {
    throw TypeError("sparse: ", name, " must have an integer dtype, but has ", array.dtype());
  }
  return readable(array);
}

int64_t checked_size(int64_t size, const char* axis) {
  if (size >= 0 && size <= kMostSize) return size;
  throw ValueError("sparse: the shape has ", size, " ", axis, " (valid: 0..2^56)");
}

/// `given`, or else the least size that has room for all the coordinates that can be valid.
int64_t size_for(std::optional<int64_t> given, const NDArray& coordinates, const char* axis) {
  if (given) return checked_size(*given, axis);
  return visit_integer(coordinates.dtype(), [&](auto zero) -> int64_t {
    const auto* first = coordinates.data<const decltype(zero)>();
    if (coordinates.size() == 0) return 0;
    const auto most = std::max(zero, *std::max_element(first, first + coordinates.size()));
    return static_cast<int64_t>(std::min<uint64_t>(most, kMostSize - 1)) + 1;
  });
}

/// Copies `array` to `to`, and tells whether all of it lies in 0..end-1. Each element is read once,
/// so a thread that writes to the source meanwhile cannot slip a value past the check.
template <typename Index>
bool copy_in_range(const NDArray& array, int64_t end, Index* __restrict to) {
  return visit_integer(array.dtype(), [&](auto zero) {
    using Source = decltype(zero);
    using Unsigned = std::make_unsigned_t<Source>;
    const int64_t count = array.size();
    if (end == 0) return count == 0;
    const auto* from = array.data<const Unsigned>();
    const auto last =
        static_cast<Unsigned>(std::min<uint64_t>(end - 1, std::numeric_limits<Source>::max()));
    Unsigned outside = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Unsigned value = from[i];
      outside |= static_cast<Unsigned>(value > last);
      to[i] = static_cast<Index>(value);
    }
    return outside == 0;
  });
}

/// Such as "indices[4] is -1", of the first element outside 0..end-1.
std::string first_outside(const NDArray& array, const char* name, int64_t end) {
  return visit_integer(array.dtype(), [&](auto zero) {
    const auto* first = array.data<const decltype(zero)>();
    const auto* found = std::find_if(first, first + array.size() - 1, [&](auto value) {
      return static_cast<uint64_t>(value) >= static_cast<uint64_t>(end);
    });
    return concat(name, "[", found - first, "] is ", +*found);
  });
}

template <typename Index>
NDArray checked_coordinates(const NDArray& array, const char* name, int64_t size,
                            const char* axis) {
  NDArray copy = uninitialised<Index>(array.size());
  if (copy_in_range(array, size, copy.data<Index>())) return copy;
  throw ValueError("sparse: ", first_outside(array, name, size), ", but the matrix has ", size, " ",
                   axis, size > 0 ? concat(" (valid: 0..", size - 1, ")") : "");
}

template <typename Index>
NDArray checked_offsets(const NDArray& indptr, int64_t entries) {
  NDArray copy = uninitialised<Index>(indptr.size());
  Index* const first = copy.data<Index>();
  Index* const end = first + copy.size();
  if (!copy_in_range(indptr, entries + 1, first)) {
    throw ValueError("sparse: ", first_outside(indptr, "indptr", entries + 1), ", but indices has ",
                     entries, " elements (valid: 0..", entries, ")");
  }
  if (*first != 0) throw ValueError("sparse: indptr[0] is ", *first, ", but must be 0");
  if (const Index* fall = std::is_sorted_until(first, end); fall != end) {
    throw ValueError("sparse: indptr[", fall - first, "] is ", *fall, ", but indptr[",
                     fall - first - 1, "] is ", fall[-1], ", and offsets must not decrease");
  }
  if (end[-1] != entries) {
    throw ValueError("sparse: indptr[", copy.size() - 1, "] is ", end[-1], ", but must be ",
                     entries, ", the length of indices");
  }
  return copy;
}

/// One pass that ignores the rows vectorizes. The falls between rows are taken off afterwards.
template <typename Index>
bool rows_increase(const Pattern& pattern) {
  const auto* indptr = pattern.indptr.data<const Index>();
  const auto* indices = pattern.indices.data<const Index>();
  const int64_t entries = pattern.entries();
  Index falls = 0;
  for (int64_t i = 1; i < entries; ++i) falls += indices[i] <= indices[i - 1];
  for (int64_t row = 1; row < pattern.rows; ++row) {
    const Index start = indptr[row];
    if (start > indptr[row - 1] && start < entries) falls -= indices[start] <= indices[start - 1];
  }
  return falls == 0;
}

constexpr int kLongestRanked = 64;

/// Sorts `sources` along with the coordinates, for a `length` up to kSlots. Each goes to the place
/// that the number of smaller ones gives, which takes no branch that the data would mispredict.
/// A coordinate times kSlots must fit an Index.
template <int kSlots, typename Index>
void rank_row(Index* indices, Index* sources, int length) {
  std::array<Index, kSlots> keys{};
  std::array<Index, kSlots> origins;
  std::array<Index, kSlots> ranks{};
  for (int i = 0; i < length; ++i) {
    keys[i] = indices[i] * kSlots + i;
    origins[i] = sources[i];
  }
  for (int j = 0; j < length; ++j) {
    const Index key = keys[j];
    // Vectorized before it is unrolled.
#pragma GCC unroll 1
    for (int i = 0; i < kSlots; ++i) ranks[i] += key < keys[i];
  }
  for (int i = 0; i < length; ++i) {
    indices[ranks[i]] = keys[i] / kSlots;
    sources[ranks[i]] = origins[i];
  }
}

/// How many entries of these sorted rows repeat the one before. As in rows_increase, one pass
/// ignores the rows.
template <typename Index>
int64_t repeats_in(const Index* indptr, const Index* indices, int64_t first_row, int64_t last_row) {
  const int64_t end = indptr[last_row];
  Index count = 0;
  for (int64_t i = int64_t{indptr[first_row]} + 1; i < end; ++i)
    count += indices[i] == indices[i - 1];
  for (int64_t row = first_row + 1; row < last_row; ++row) {
    const Index start = indptr[row];
    if (start > indptr[row - 1] && start < end) count -= indices[start] == indices[start - 1];
  }
  return count;
}

/// Sorts `sources` along with the coordinates. Returns how many entries repeat an earlier one.
template <typename Index>
int64_t sort_rows(const Pattern& pattern, Index* sources) {
  const auto* indptr = pattern.indptr.data<const Index>();
  auto* indices = pattern.indices.data<Index>();
  const bool can_rank = pattern.columns <= std::numeric_limits<Index>::max() / kLongestRanked;
  std::atomic<int64_t> repeats{0};
  const auto sort = [&](int64_t first_row, int64_t last_row) {
    LongRowSorter<Index> long_rows(indices, sources, pattern.columns);
    for (int64_t row = first_row; row < last_row; ++row) {
      const Index begin = indptr[row];
      const Index end = indptr[row + 1];
      if (std::is_sorted(indices + begin, indices + end)) continue;
      const auto length = static_cast<int>(std::min<Index>(end - begin, kLongestRanked + 1));
      if (!can_rank || length > kLongestRanked) {
        long_rows.add(begin, end);
      } else if (length <= 16) {
        rank_row<16>(indices + begin, sources + begin, length);
      } else if (length <= 32) {
        rank_row<32>(indices + begin, sources + begin, length);
      } else {
        rank_row<kLongestRanked>(indices + begin, sources + begin, length);
      }
    }
    long_rows.flush();
    repeats += repeats_in(indptr, indices, first_row, last_row);
  };
  try {
    parallel_for_allocating(pattern.rows, threads_for(pattern.entries()), sort);
  } catch (const std::bad_alloc&) {
    throw MemoryError("sparse: there is no memory to sort a row");
  }
  return repeats;
}

/// Merges neighbours in place. `add(sum, value)` tells whether the sum could be represented.
template <typename Index, typename Value, typename Add>
Compressed merge(const Pattern& pattern, const NDArray& data, const Add& add) {
  auto* indptr = pattern.indptr.data<Index>();
  auto* indices = pattern.indices.data<Index>();
  auto* values = data.data<Value>();
  Index kept = 0;
  Index next = 0;
  for (int64_t row = 0; row < pattern.rows; ++row) {
    for (; next < indptr[row + 1]; ++next) {
      if (kept == indptr[row] || indices[kept - 1] != indices[next]) {
        indices[kept] = indices[next];
        values[kept++] = values[next];
      } else if (!add(values[kept - 1], values[next])) {
        throw ValueError("sparse: the duplicate entries at (", row, ", ", indices[next],
                         ") have a sum that ", data.dtype(), " cannot hold");
      }
    }
    indptr[row + 1] = kept;
  }
  return {{pattern.rows, pattern.columns, pattern.indptr, pattern.indices.view({kept}, {1}).copy()},
          data.view({kept}, {1})};
}

/// Sums are made in 64 bits, so that they are rounded or refused only once they are complete.
template <typename Index>
Compressed add_duplicates(const Pattern& pattern, const NDArray& data, DataType dtype) {
  const auto add_with = [&](auto zero, const auto& add) {
    using Value = decltype(zero);
    const NDArray wide = convert_values(data, runtime::data_type_of<Value>());
    const Compressed merged = merge<Index, Value>(pattern, wide, add);
    try {
      return Compressed{merged.pattern, convert_values(merged.data, dtype)};
    } catch (const ValueError& error) {
      throw ValueError(error.what(), " (after sorting the entries and adding duplicates)");
    }
  };
  const auto add_integers = [](auto& sum, auto value) {
    return !__builtin_add_overflow(sum, value, &sum);
  };
  if (data.dtype().is_bool()) {
    // True twice is true, as in SciPy.
    return add_with(int64_t{}, [](int64_t& sum, int64_t value) { return sum |= value, true; });
  }
  const auto add_rounded = [](auto& sum, auto value) {
    const bool were_finite = is_finite(sum) && is_finite(value);
    sum += value;
    return is_finite(sum) || !were_finite;
  };
  if (data.dtype().is_complex()) return add_with(std::complex<double>{}, add_rounded);
  if (data.dtype().is_float() || dtype.is_inexact()) return add_with(double{}, add_rounded);
  return data.dtype().is_signed() ? add_with(int64_t{}, add_integers)
                                  : add_with(uint64_t{}, add_integers);
}

NDArray ones(int64_t count) {
  NDArray array = uninitialised<float>(count);
  std::fill_n(array.data<float>(), count, 1.0F);
  return array;
}

/// `pattern` is valid but for the order in its rows. `sources` says where each of its entries is in
/// `data`, unless that is at the same position.
template <typename Index>
Compressed finish(const Pattern& pattern, const std::optional<NDArray>& data,
                  std::optional<NDArray> sources, DataType dtype) {
  int64_t repeats = 0;
  if (!rows_increase<Index>(pattern)) {
    if (!sources) {
      sources = uninitialised<Index>(pattern.entries());
      std::iota(sources->data<Index>(), sources->data<Index>() + pattern.entries(), 0);
    }
    repeats = sort_rows(pattern, sources->data<Index>());
  }
  const NDArray values = data ? *data : ones(pattern.entries());
  if (!sources) return {pattern, convert_values(values, dtype)};
  if (repeats > 0) return add_duplicates<Index>(pattern, gather(readable(values), *sources), dtype);
  const NDArray typed = values.dtype() == dtype ? readable(values) : convert_values(values, dtype);
  return {pattern, gather(typed, *sources)};
}

template <typename Index>
Compressed group_by_row(int64_t rows, int64_t columns, const std::optional<NDArray>& data,
                        const NDArray& row, const NDArray& column, DataType dtype) {
  const int64_t entries = row.size();
  const auto* row_of = row.data<const Index>();
  Pattern pattern{rows, columns, uninitialised<Index>(rows + 1), column};
  auto* indptr = pattern.indptr.data<Index>();
  std::fill_n(indptr, rows + 1, 0);
  for (int64_t i = 0; i < entries; ++i) ++indptr[row_of[i] + 1];
  if (std::is_sorted(row_of, row_of + entries)) {
    std::partial_sum(indptr, indptr + rows + 1, indptr);
    return finish<Index>(pattern, data, {}, dtype);
  }
  // Each row's end starts at its beginning, and moves up as the row fills.
  std::exclusive_scan(indptr + 1, indptr + rows + 1, indptr + 1, Index{0});
  const NDArray sources = uninitialised<Index>(entries);
  auto* source = sources.data<Index>();
  for (Index i = 0; i < entries; ++i) source[indptr[row_of[i] + 1]++] = i;
  pattern.indices = gather(column, sources);
  return finish<Index>(pattern, data, sources, dtype);
}

}  // namespace

DataType index_type(int64_t rows, int64_t columns, int64_t entries) {
  const bool fits = std::max({rows, columns, entries}) <= std::numeric_limits<int32_t>::max();
  return DataType::signed_int(fits ? 32 : 64);
}

Compressed compress_rows(std::optional<int64_t> rows, std::optional<int64_t> columns,
                         const std::optional<NDArray>& data, const NDArray& indices,
                         const NDArray& indptr, DataType dtype, AxisNames names) {
  const NDArray coordinates = index_array(indices, "indices");
  const NDArray offsets = index_array(indptr, "indptr");
  if (data) expect_same_length(*data, "data", indices, "indices");
  const int64_t height =
      checked_size(rows.value_or(std::max<int64_t>(offsets.size() - 1, 0)), names.outer);
  if (offsets.size() != height + 1) {
    throw ValueError("sparse: indptr must have ", height + 1, " elements for ", height, " ",
                     names.outer, ", but has ", offsets.size());
  }
  const int64_t width = size_for(columns, coordinates, names.inner);
  return visit_index(index_type(height, width, indices.size()), [&](auto zero) {
    using Index = decltype(zero);
    const Pattern pattern{height, width, checked_offsets<Index>(offsets, indices.size()),
                          checked_coordinates<Index>(coordinates, "indices", width, names.inner)};
    return finish<Index>(pattern, data, {}, dtype);
  });
}

Compressed compress_coordinates(std::optional<int64_t> rows, std::optional<int64_t> columns,
                                const std::optional<NDArray>& data, const NDArray& row,
                                const NDArray& column, DataType dtype) {
  const NDArray row_of = index_array(row, "row");
  const NDArray column_of = index_array(column, "col");
  expect_same_length(column, "col", row, "row");
  if (data) expect_same_length(*data, "data", row, "row");
  const int64_t height = size_for(rows, row_of, "rows");
  const int64_t width = size_for(columns, column_of, "columns");
  return visit_index(index_type(height, width, row.size()), [&](auto zero) {
    using Index = decltype(zero);
    const NDArray own_row = checked_coordinates<Index>(row_of, "row", height, "rows");
    const NDArray own_column = checked_coordinates<Index>(column_of, "col", width, "columns");
    return group_by_row<Index>(height, width, data, own_row, own_column, dtype);
  });
}

Compressed compress_dense(const NDArray& dense, DataType dtype) {
  if (dense.rank() != 2) {
    throw ValueError("sparse: a dense source must have rank 2, but has shape ",
                     runtime::shape_text(dense.shape().data(), dense.rank()));
  }
  const int64_t rows = checked_size(dense.shape()[0], "rows");
  const int64_t columns = dense.shape()[1];
  const NDArray elements = readable(dense);
  const NDArray indptr = uninitialised<int64_t>(rows + 1);
  return visit_bits(dense.dtype(), [&](auto zero) {
    using Bits = decltype(zero);
    const auto mask = magnitude_bits<Bits>(dense.dtype());
    const auto* element = elements.data<const Bits>();
    auto* offset = indptr.data<int64_t>();
    std::vector<int64_t> indices;
    std::vector<Bits> values;
    *offset = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column, ++element) {
        if ((*element & mask) == 0) continue;
        indices.push_back(column);
        values.push_back(*element);
      }
      *++offset = static_cast<int64_t>(indices.size());
    }
    const auto index_view = runtime::view(indices);
    DLTensor data = index_view.tensor();
    data.data = values.data();
    data.dtype = dense.tensor().dtype;
    return compress_rows(rows, columns, NDArray::borrow(data, nullptr),
                         NDArray::borrow(index_view.tensor(), nullptr), indptr, dtype);
  });
}

}  // namespace tulle::sparse
