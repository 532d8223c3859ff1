// Approximate inverses of a matrix.
#pragma once

#include <optional>

#include "solvers/workspace.h"

namespace tulle::topi::solvers {

/// At most one of the two, and neither for the identity.
struct Inverse {
  /// A diagonal, which a recurrence can apply within its other passes.
  std::optional<NDArray> weights;
  LinearMap map;
};

/// Throws ValueError for a diagonal or a block that has no finite inverse in the workspace's type.
Inverse invert(const Workspace& space, const SolverOptions& options);

}  // namespace tulle::topi::solvers
