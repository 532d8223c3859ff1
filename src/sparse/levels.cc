#include "tulle/sparse/levels.h"

#include <algorithm>
#include <numeric>

#include "sparse/elements.h"
#include "tulle/base/error.h"
#include "tulle/sparse/convert.h"
#include "tulle/sparse/parts.h"

namespace tulle::sparse {
namespace {

using runtime::NDArray;
using runtime::Shape;

constexpr int kDigitBits = 11;

/// Whether an array as long as an axis costs no more than the tuples do.
bool is_short(int64_t length, int64_t tuples) { return length <= 4 * tuples + 1024; }

int64_t* of(const NDArray& array) { return array.data<int64_t>(); }

/// Gives each entry `number(position)`, of the position above it at `depth`.
template <typename Number>
NDArray spread_down(const Levels& levels, size_t depth, const Number& number) {
  const int64_t entries = position_count(levels, levels.size());
  NDArray result = uninitialised<int64_t>(entries);
  const auto first_entry = [&](int64_t position) {
    for (size_t below = depth; below < levels.size(); ++below) {
      const auto& [length, pattern] = levels[below];
      const auto offset = [=](const auto* indptr, const auto*) -> int64_t {
        return indptr[position];
      };
      position = pattern ? pattern->visit(offset) : position * length;
    }
    return position;
  };
  in_parts(position_count(levels, depth), [&, to = of(result)](int64_t first, int64_t last) {
    for (int64_t position = first, begin = first_entry(first); position < last; ++position) {
      const int64_t end = first_entry(position + 1);
      std::fill(to + begin, to + end, number(position));
      begin = end;
    }
  });
  return result;
}

/// Sorts `order` by the keys of its items, without changing the order of equal ones.
NDArray sorted_by(const NDArray& keys, int64_t limit, NDArray order) {
  const int64_t count = order.size();
  NDArray from = gather(keys, order);
  NDArray to = uninitialised<int64_t>(count);
  NDArray next = uninitialised<int64_t>(count);
  for (int shift = 0; shift < 64 && (limit - 1) >> shift > 0; shift += kDigitBits) {
    const auto digit = [=](int64_t key) { return (key >> shift) & ((1 << kDigitBits) - 1); };
    std::vector<int64_t> starts(1 << kDigitBits);
    const int64_t* key = of(from);
    for (int64_t i = 0; i < count; ++i) ++starts[digit(key[i])];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    const int64_t* item = of(order);
    int64_t* new_key = of(to);
    int64_t* new_item = of(next);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = starts[digit(key[i])]++;
      new_key[place] = key[i];
      new_item[place] = item[i];
    }
    std::swap(from, to);
    std::swap(order, next);
  }
  return order;
}

/// Turns the positions of tuples, among `fibers`, to those of a compressed level below.
Pattern compress(int64_t* position, int64_t fibers, const NDArray& column, int64_t length) {
  const NDArray row_of = uninitialised<int64_t>(column.size() + 1);
  const NDArray column_of = uninitialised<int64_t>(column.size() + 1);
  int64_t* rows = of(row_of);
  int64_t* columns = of(column_of);
  const int64_t* coordinate = of(column);
  int64_t last = -1;
  for (int64_t i = 0, row = -1, before = -1, count = column.size(); i < count; ++i) {
    last +=
        static_cast<int64_t>(position[i] != row) | static_cast<int64_t>(coordinate[i] != before);
    rows[last] = row = position[i];
    columns[last] = before = coordinate[i];
    position[i] = last;
  }
  return pattern_of(row_of.view({last + 1}, {1}), fibers, column_of.view({last + 1}, {1}), length);
}

}  // namespace

int64_t position_count(const Levels& levels, size_t depth) {
  if (depth == 0) return 1;
  const auto& [length, pattern] = levels[depth - 1];
  return pattern ? pattern->entries() : position_count(levels, depth - 1) * length;
}

NDArray ancestors(const Levels& levels, size_t depth) {
  return spread_down(levels, depth, [](int64_t position) { return position; });
}

NDArray coordinates(const Levels& levels, size_t level) {
  const std::optional<Pattern>& pattern = levels[level].pattern;
  const int64_t length = levels[level].length;
  if (!pattern) return spread_down(levels, level + 1, [=](int64_t at) { return at % length; });
  return pattern->visit([&](const auto*, const auto* indices) {
    return spread_down(levels, level + 1, [=](int64_t at) -> int64_t { return indices[at]; });
  });
}

std::optional<int64_t> volume(const Shape& lengths) {
  if (std::count(lengths.begin(), lengths.end(), 0) != 0) return 0;
  int64_t product = 1;
  for (const int64_t length : lengths) {
    if (__builtin_mul_overflow(product, length, &product) || product > int64_t{1} << 62) return {};
  }
  return product;
}

NDArray places(const Columns& columns, const Shape& lengths) {
  if (columns.size() == 1) return columns[0];
  NDArray result = columns[0].copy();
  for (size_t axis = 1; axis < columns.size(); ++axis) {
    in_parts(result.size(), [to = of(result), from = of(columns[axis]), length = lengths[axis]](
                                int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) to[i] = to[i] * length + from[i];
    });
  }
  return result;
}

NDArray numbers_below(int64_t count) {
  NDArray numbers = uninitialised<int64_t>(count);
  std::iota(of(numbers), of(numbers) + count, 0);
  return numbers;
}

NDArray sorting_order(const Columns& columns, const Shape& lengths) {
  NDArray order = numbers_below(columns[0].size());
  // As many columns as fit one number are sorted at once, and the last ones first.
  for (auto end = static_cast<std::ptrdiff_t>(columns.size()); end > 0;) {
    const auto lengths_from = [&](std::ptrdiff_t first) {
      return Shape(lengths.begin() + first, lengths.begin() + end);
    };
    std::ptrdiff_t first = end - 1;
    while (first > 0 && volume(lengths_from(first - 1))) --first;
    const Shape own = lengths_from(first);
    const NDArray keys = places({columns.begin() + first, columns.begin() + end}, own);
    const bool is_all = own.size() == columns.size();
    if (!is_all || !std::is_sorted(of(keys), of(keys) + keys.size()))
      order = sorted_by(keys, volume(own).value_or(own[0]), order);
    end = first;
  }
  return order;
}

Placed levels_of(const Columns& sorted, const Shape& lengths, std::vector<bool> are_dense) {
  const int64_t count = sorted[0].size();
  if (are_dense.empty()) {
    are_dense.resize(lengths.size());
    are_dense[0] = lengths.size() > 1 && is_short(lengths[0], count);
  }
  Placed result{{}, uninitialised<int64_t>(count)};
  int64_t* position = of(result.entries);
  std::fill_n(position, count, 0);
  for (size_t level = 0; level < lengths.size(); ++level) {
    const int64_t fibers = position_count(result.levels, level);
    const int64_t length = lengths[level];
    if (!are_dense[level]) {
      result.levels.push_back({length, compress(position, fibers, sorted[level], length)});
      continue;
    }
    if (!volume({fibers, length})) {
      throw MemoryError("a dense level of length ", length, " below ", fibers,
                        " positions does not fit in memory");
    }
    const int64_t* coordinate = of(sorted[level]);
    for (int64_t i = 0; i < count; ++i) position[i] = position[i] * length + coordinate[i];
    result.levels.push_back({length, {}});
  }
  return result;
}

Pattern pattern_of(const NDArray& row, int64_t rows, const NDArray& column, int64_t columns) {
  const int64_t entries = row.size();
  return visit_index(index_type(rows, columns, entries), [&](auto zero) {
    using Index = decltype(zero);
    Pattern pattern{rows, columns, uninitialised<Index>(rows + 1), uninitialised<Index>(entries)};
    auto* indptr = pattern.indptr.data<Index>();
    std::fill_n(indptr, rows + 1, 0);
    const int64_t* row_of = of(row);
    for (int64_t i = 0; i < entries; ++i) indptr[row_of[i] + 1] = static_cast<Index>(i + 1);
    for (int64_t i = 0; i < rows; ++i) indptr[i + 1] = std::max(indptr[i], indptr[i + 1]);
    std::copy_n(of(column), entries, pattern.indices.data<Index>());
    return pattern;
  });
}

Pattern last_pattern(const Levels& levels) {
  if (const std::optional<Pattern>& own = levels.back().pattern) return *own;
  const int64_t rows = position_count(levels, levels.size() - 1);
  const int64_t length = levels.back().length;
  return visit_index(index_type(rows, length, rows * length), [&](auto zero) {
    using Index = decltype(zero);
    Pattern pattern{rows, length, uninitialised<Index>(rows + 1),
                    uninitialised<Index>(rows * length)};
    auto* indptr = pattern.indptr.data<Index>();
    auto* indices = pattern.indices.data<Index>();
    for (int64_t row = 0; row <= rows; ++row) indptr[row] = static_cast<Index>(row * length);
    for (int64_t row = 0; row < rows; ++row)
      std::iota(indices + indptr[row], indices + indptr[row + 1], 0);
    return pattern;
  });
}

Placed selected(Levels levels, const NDArray& flags, bool wanted) {
  const Pattern all = last_pattern(levels);
  return all.visit([&](const auto* indptr, const auto* /*indices*/) {
    using Index = std::decay_t<decltype(*indptr)>;
    const NDArray offsets = uninitialised<Index>(all.rows + 1);
    const NDArray sources = uninitialised<int64_t>(all.entries() + 1);
    const auto* flag = flags.data<const uint8_t>();
    auto* offset = offsets.data<Index>();
    int64_t* source = of(sources);
    Index kept = offset[0] = 0;
    for (int64_t row = 0; row < all.rows; ++row) {
      for (Index at = indptr[row], end = indptr[row + 1]; at < end; ++at) {
        source[kept] = at;
        kept += (flag[at] != 0) == wanted;
      }
      offset[row + 1] = kept;
    }
    const NDArray found = sources.view({kept}, {1});
    levels.back().pattern = Pattern{all.rows, all.columns, offsets, gather(all.indices, found)};
    return Placed{levels, found};
  });
}

Spread spread_of(const Levels& levels, size_t level) {
  const NDArray column = coordinates(levels, level);
  const int64_t entries = column.size();
  int64_t* coordinate = of(column);
  std::vector<int64_t> counts;
  if (is_short(levels[level].length, entries)) {
    counts.resize(levels[level].length);
    for (int64_t i = 0; i < entries; ++i) ++counts[coordinate[i]];
  } else {
    std::sort(coordinate, coordinate + entries);
    for (int64_t i = 0; i < entries; ++i) {
      if (i == 0 || coordinate[i] != coordinate[i - 1]) counts.push_back(0);
      ++counts.back();
    }
  }
  Spread spread;
  for (const int64_t count : counts) {
    spread.distinct += count > 0 ? 1 : 0;
    spread.crowding += static_cast<double>(count) * static_cast<double>(count);
  }
  spread.crowding /= static_cast<double>(std::max<int64_t>(entries, 1));
  return spread;
}

}  // namespace tulle::sparse
