// Splits an expression into stages, and gives each its method and its order of loops.
#pragma once

#include "einsum/estimates.h"

namespace tulle::topi::notation {

enum class Method : uint8_t {
  kDense,        ///< No factor is sparse.
  kGather,       ///< The entries of one pattern read the other factors, in the graph.
  kSparseDense,  ///< The same as a product of a sparse and a dense matrix.
  kSampled,      ///< The same as dot products at a matrix's entries.
  kProduct,      ///< A product of two sparse matrices whose values are known.
  kReduce,       ///< A walk that reduces known values to the positions of one factor.
  kTerms,        ///< A walk that lists the terms, which then gather.
};

struct Stage {
  /// Positions among the factors, which increase. The result takes the place of the first.
  std::vector<size_t> members;
  IndexSet kept = 0;
  Method method = Method::kDense;
  /// The sparse indices, outermost first. Each member is arranged to have its own in this order.
  Indices loops;
  /// Among the members: the pattern of a gather, the left factor of a product, or the target of a
  /// reduction.
  size_t lead = 0;
  /// A member whose sparse indices no other has, and whose entries so serve as a dense axis.
  std::optional<size_t> bystander;
  /// The points that the loops visit, and the time in about the same unit.
  double steps = 0;
  double cost = 0;
  Outline result;
};

struct Goal {
  const Subscripts& subscripts;
  bool is_ordinary;
  bool is_floating;
  bool distributes;
  /// Whether the values of a partial result can be had before the graph runs.
  bool evaluates;
};

/// The indices of a product of two sparse factors.
struct ProductIndices {
  ProductIndices(const Indices& left, const Indices& right, IndexSet kept);

  Indices inner() const { return joined(batch, summed); }

  /// The left matrix has `rows`, the right one `columns`, and they meet in `batch` and `summed`.
  Indices rows;
  Indices batch;
  Indices summed;
  Indices columns;
};

/// Whether an array of so many offsets costs little beside the entries of a factor.
inline bool is_short(double length, double entries) { return length <= 4 * entries + (1 << 16); }

/// The one stage of all these factors.
Stage whole_stage(const std::vector<Outline>& factors, const Goal& goal);
std::vector<Stage> plan_stages(const std::vector<Outline>& factors, const Goal& goal);

/// Puts the result of a stage in the place of its members.
template <typename Factor>
void replace_members(std::vector<Factor>& factors, const Stage& stage, Factor result) {
  factors[stage.members[0]] = std::move(result);
  for (size_t i = stage.members.size() - 1; i > 0; --i)
    factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(stage.members[i]));
}

}  // namespace tulle::topi::notation
