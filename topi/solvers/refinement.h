// The loop around a recurrence, which alone decides when a solve is over.
#pragma once

#include "solvers/recurrence.h"

namespace tulle::topi::solvers {

/// Checked input. The vectors are plain, and have the workspace's type and device.
struct Problem {
  NDArray b;
  Magnitude b_norm;
  std::optional<NDArray> x0;
  const Preconditioning& inverse;
  int64_t max_iterations;
  int64_t restart;
};

/// The result's x is on the workspace's device.
SolverResult refine(Method method, Workspace& space, const Problem& problem,
                    const SolverOptions& options);

}  // namespace tulle::topi::solvers
