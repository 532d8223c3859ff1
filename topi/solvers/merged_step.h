// An iteration of conjugate gradients with one reduction and one pass over the vectors, for a
// diagonal preconditioner or none.
//
// The residual's next norms are predicted from dot products of the old one, and only steer the next
// direction. Each step length uses a norm that is summed afresh, so errors do not pile up (Meurant,
// 1987; Chen and Carson, 2020).
#pragma once

#include "solvers/recurrence.h"

namespace tulle::topi::solvers {

/// CG's transitions: after p · A p, and after r · r and r · z.
StateExpr cg_step_length(const StateExpr& old, const Expr& squares, const Expr& dot);
StateExpr cg_direction(const StateExpr& old, const Expr& squares, const Expr& dot);

class MergedStep {
 public:
  explicit MergedStep(const Setup& setup);

  /// All of an iteration after q = A p. An earlier one must have left its step length in the state.
  void queue(const NDArray& p, const NDArray& q);

 private:
  Workspace& space_;
  const Iterate& at_;
  const std::optional<NDArray>& weights_;
  /// [kinds, parts], and its rows.
  NDArray sums_;
  std::vector<NDArray> rows_;
  const runtime::Function& measure_;
  const runtime::Function& transition_;
  const runtime::Function& update_;
};

}  // namespace tulle::topi::solvers
