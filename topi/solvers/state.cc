#include "solvers/state.h"

#include <limits>

namespace tulle::topi::solvers {

State initial_state(double threshold) {
  State state{};
  state[kIterations] = -1;
  state[kThreshold] = threshold * threshold;
  state[kSquares] = state[kLeast] = std::numeric_limits<double>::infinity();
  return state;
}

Expr is_running(const StateExpr& state) { return state[kStop] == 0.0; }

StateExpr stop_if(StateExpr state, const Expr& condition, Stop reason) {
  const Expr code = constant(state[kStop].type(), static_cast<int>(reason));
  state[kStop] = select(is_running(state) && condition, code, state[kStop]);
  return state;
}

Expr while_running(const StateExpr& state, const Expr& value) {
  return select(is_running(state), value, 0.0);
}

StateExpr end_iteration(const StateExpr& old, const Expr& squares, const Expr& rho) {
  StateExpr next = stop_if(old, !is_finite(squares), Stop::kNonFinite);
  const Expr steps = is_running(next);
  next[kIterations] = select(steps, old[kIterations] + 1.0, old[kIterations]);
  next[kFirst] = select(old[kIterations] < 0.0, squares, old[kFirst]);
  next[kSquares] = select(steps, squares, old[kSquares]);
  next[kLeast] = min(old[kLeast], next[kSquares]);
  next[kKeep] = cast(squares.type(), old[kSquares] == old[kLeast] && next[kSquares] > old[kLeast]);
  next[kRho] = rho;
  for (const Slot step : {kAlpha, kOmega}) next[step] = while_running(next, old[step]);
  next = stop_if(next, squares <= old[kThreshold], Stop::kReached);
  return stop_if(next, !is_finite(rho), Stop::kNonFinite);
}

}  // namespace tulle::topi::solvers
