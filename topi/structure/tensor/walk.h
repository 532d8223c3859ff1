// Walks several sparse tensors together, in a loop for each of their indices. Each loop visits the
// coordinates that all its tensors have there, in about the time of the shortest of their fibers.
#pragma once

#include "kernels/arithmetic.h"
#include "structure/tensor/tree.h"

namespace tulle::topi::tensor {

struct Walker {
  SharedContents tensor;
  /// The loop of each level. They increase.
  std::vector<int> loops;
  /// Otherwise its entries only limit the terms.
  bool has_values = false;
};

/// The walkers are on one device. Each loop has at least one, and they agree on its length.
struct Walk {
  std::vector<Walker> walkers;
  /// An estimate of the steps, which decides on threads and workspaces.
  double steps = 0;
};

/// For each position of a walker's leading levels, on the host.
struct Totals {
  /// Whether any term falls there.
  runtime::NDArray are_reached;
  /// The reduction of those. Absent if no walker has values.
  std::optional<runtime::NDArray> values;
};

/// The `target` walker takes part in the first loop. Values have the arithmetic's type, and are
/// combined in the order of the walkers.
Totals reduce_terms(const Walk& walk, size_t target, size_t depth, const Arithmetic& arithmetic);

/// Of each term, on the host and in the order of the loops.
struct Terms {
  /// For each loop.
  sparse::Columns coordinates;
  /// For each walker that has values, its entry.
  sparse::Columns entries;
};

/// Throws MemoryError, before anything is listed, if they do not fit.
Terms list_terms(const Walk& walk);

}  // namespace tulle::topi::tensor
