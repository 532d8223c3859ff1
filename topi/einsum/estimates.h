// What the planner knows of a factor, and how many points it expects where several meet.
#pragma once

#include "einsum/subscripts.h"
#include "tulle/sparse/levels.h"

namespace tulle::topi::notation {

/// An operand or a partial result. Each of its entries holds a dense block.
struct Outline {
  struct Level {
    /// The positions.
    double count;
    sparse::Spread spread;
    bool is_dense = false;
  };

  /// The index of each level. A dense factor has none.
  Indices sparse;
  std::vector<Level> levels;
  IndexSet block = 0;
  /// Otherwise it is a mask.
  bool has_values = true;
  /// Whether its values can be had now, outside the graph.
  bool is_known = false;
  /// Equal for two with the very same entries, or else null.
  const void* identity = nullptr;

  double entries() const { return levels.empty() ? 1 : levels.back().count; }
  IndexSet indices() const { return set_of(sparse) | block; }
  /// Whether those of `set` that it has are its leading levels.
  bool starts_with(IndexSet set) const;
};

using Outlines = std::vector<const Outline*>;

/// The tuples of the indices `wanted` that go with one point of those that are `bound`. Points come
/// where the entries crowd, so a long row counts for as much more as it is met more often.
double fan_out(const Outline& factor, IndexSet bound, IndexSet wanted);

/// The tuples of `wanted` that all the factors have.
double common_tuples(const Outlines& factors, IndexSet wanted);

/// The result of a stage, whose levels have the indices `sparse`.
Outline outline_of_result(const Outlines& factors, const Indices& sparse, IndexSet block);

}  // namespace tulle::topi::notation
