// Approximate inverses of a matrix.
#pragma once

#include <optional>

#include "solvers/workspace.h"

namespace tulle::topi::solvers {

/// At most one of the two, and neither for the identity.
struct Preconditioning {
  /// A diagonal, which a recurrence can apply within its other passes.
  std::optional<NDArray> weights;
  LinearMap map;

  /// For the identity, `out` may be `in` itself.
  void apply(const Workspace& space, const NDArray& in, const NDArray& out) const;
};

/// Throws ValueError for a diagonal or a block that has no finite inverse in the workspace's type.
Preconditioning invert(const Workspace& space, const SolverOptions& options);

}  // namespace tulle::topi::solvers
