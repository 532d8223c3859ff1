// Where a sparse tensor of any rank stores its entries, as a tree with a level for each axis.
#pragma once

#include <optional>
#include <vector>

#include "tulle/sparse/pattern.h"

namespace tulle::sparse {

/// Each position of the level above has a *fiber* of positions here, with increasing coordinates.
/// Above the first level there is one position, and those of the last are the entries.
struct Level {
  int64_t length;
  /// It has a row for each fiber. Absent for a dense level, whose fibers have every coordinate.
  std::optional<Pattern> pattern;
};

using Levels = std::vector<Level>;
/// Compact int64 vectors of one length on the host, with a coordinate for each of some tuples.
using Columns = std::vector<runtime::NDArray>;

/// Those of the last of the first `depth` levels.
int64_t position_count(const Levels& levels, size_t depth);
/// For each entry, the position above it in the last of the first `depth` levels.
runtime::NDArray ancestors(const Levels& levels, size_t depth);
/// For each entry, its coordinate in one level.
runtime::NDArray coordinates(const Levels& levels, size_t level);

/// The product of the lengths, unless that is beyond 2^62.
std::optional<int64_t> volume(const runtime::Shape& lengths);
/// The row-major place of each tuple. There is at least one column, and the lengths have a volume.
runtime::NDArray places(const Columns& columns, const runtime::Shape& lengths);
/// 0, 1, 2 and so on, in int64.
runtime::NDArray numbers_below(int64_t count);

/// Which tuple comes at each place of the lexicographic order. Equal ones keep their order.
runtime::NDArray sorting_order(const Columns& columns, const runtime::Shape& lengths);

struct Placed {
  Levels levels;
  /// The entry of each tuple, which equal ones share.
  runtime::NDArray entries;
};

/// The levels of sorted tuples. If `are_dense` is empty, they are all compressed, but for a first
/// one of several that is not much longer than there are tuples.
Placed levels_of(const Columns& sorted, const runtime::Shape& lengths,
                 std::vector<bool> are_dense = {});

/// The pattern whose entries lie in these rows, which do not decrease, and these columns.
Pattern pattern_of(const runtime::NDArray& row, int64_t rows, const runtime::NDArray& column,
                   int64_t columns);
/// The pattern of the last level, which a dense one is given here.
Pattern last_pattern(const Levels& levels);

/// The levels with only the entries whose bool in `flags` is `wanted`, and which those were. Fibers
/// may become empty.
Placed selected(Levels levels, const runtime::NDArray& flags, bool wanted);

/// How the entries are spread along one level's axis.
struct Spread {
  /// The coordinates that occur.
  double distinct = 0;
  /// The entries that have the coordinate of an entry that is drawn at random.
  double crowding = 0;
};

Spread spread_of(const Levels& levels, size_t level);

}  // namespace tulle::sparse
