#include "einsum/estimates.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tulle::topi::notation {
namespace {

double distinct_tuples(const Outline& factor, IndexSet wanted) {
  double product = 1;
  size_t depth = 0;
  for (size_t level = 0; level < factor.sparse.size(); ++level) {
    if (!has(wanted, factor.sparse[level])) continue;
    product *= factor.levels[level].spread.distinct;
    depth = level + 1;
  }
  return depth == 0 ? 1 : std::min({product, factor.levels[depth - 1].count, factor.entries()});
}

/// The bound of Atserias, Grohe and Marx, which holds however the entries crowd. A factor counts
/// for less where others have its indices too, so three of n entries have n^1.5 triangles at most.
double worst_case(const Outlines& factors, IndexSet wanted) {
  std::array<int, kMostIndices> holders{};
  for (const Outline* factor : factors) {
    for (const int index : factor->sparse) ++holders.at(index);
  }
  double bound = 1;
  for (const Outline* factor : factors) {
    auto fewest = static_cast<int>(factors.size());
    for (const int index : factor->sparse) {
      if (has(wanted, index)) fewest = std::min(fewest, holders.at(index));
    }
    bound *= std::pow(distinct_tuples(*factor, wanted), 1.0 / fewest);
  }
  return bound;
}

}  // namespace

bool Outline::starts_with(IndexSet set) const {
  return std::is_partitioned(sparse.begin(), sparse.end(),
                             [=](int index) { return has(set, index); });
}

double fan_out(const Outline& factor, IndexSet bound, IndexSet wanted) {
  double most = distinct_tuples(factor, wanted & ~bound);
  for (size_t level = 0; level < factor.sparse.size(); ++level) {
    if (has(bound, factor.sparse[level]))
      most = std::min(most, factor.levels[level].spread.crowding);
  }
  return most;
}

double common_tuples(const Outlines& factors, IndexSet wanted) {
  double least = worst_case(factors, wanted);
  // From each factor in turn, the one that adds the fewest comes next.
  for (const Outline* next : factors) {
    double tuples = 1;
    for (IndexSet bound = 0; next != nullptr;) {
      tuples *= fan_out(*next, bound, wanted);
      bound |= set_of(next->sparse) & wanted;
      next = nullptr;
      for (const Outline* other : factors) {
        if ((set_of(other->sparse) & wanted & ~bound) == 0) continue;
        if (next == nullptr || fan_out(*other, bound, wanted) < fan_out(*next, bound, wanted))
          next = other;
      }
    }
    least = std::min(least, tuples);
  }
  return least;
}

Outline outline_of_result(const Outlines& factors, const Indices& sparse, IndexSet block) {
  IndexSet all = 0;
  for (const Outline* factor : factors) all |= set_of(factor->sparse);
  const double entries =
      std::min(common_tuples(factors, all), common_tuples(factors, set_of(sparse)));
  Outline result{sparse, {}, block};
  IndexSet leading = 0;
  for (const int index : sparse) {
    const double distinct = std::min(entries, common_tuples(factors, only(index)));
    // It is as uneven as the most uneven factor.
    double share = 1 / std::max(distinct, 1.0);
    for (const Outline* factor : factors) {
      if (!has(set_of(factor->sparse), index)) continue;
      const double own = factor->levels[positions_in(factor->sparse, {index})[0]].spread.crowding;
      share = std::max(share, own / std::max(factor->entries(), 1.0));
    }
    leading |= only(index);
    result.levels.push_back({std::min(entries, common_tuples(factors, leading)),
                             {distinct, std::max(entries * share, 1.0)}});
  }
  return result;
}

}  // namespace tulle::topi::notation
