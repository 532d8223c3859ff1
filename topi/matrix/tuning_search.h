// The measured search among a product's plans.
#pragma once

#include <optional>
#include <vector>

#include "matrix/trial.h"
#include "tulle/topi/tuning.h"

namespace tulle::topi::matrix {

struct Outcome {
  size_t winner = 0;
  int tried = 0;
  /// Over the first candidate that gave the right result.
  double speedup = 1;
};

/// Each candidate in turn challenges the best so far, so at most two layouts exist at once. Nothing
/// if none gave the right result, or if time ran out before two were compared.
std::optional<Outcome> search(const Trial& trial, const std::vector<Plan>& candidates,
                              const TuningOptions& options);

}  // namespace tulle::topi::matrix
