// The scalars of a recurrence. They stay on the device, where small kernels take them forward.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>

#include "kernels/finite.h"
#include "tulle/ir/expr.h"

namespace tulle::topi::solvers {

/// Why a recurrence has stopped.
enum class Stop : uint8_t {
  kNone,
  kReached,  ///< Its own residual is down to the threshold.
  kNonFinite,
  kIndefinite,
  kIndefinitePreconditioner,
  kOrthogonal,
  kNoDescent,
  kSingular,
  kExhausted,  ///< The next vector of a basis is lost in rounding.
  kStalled,
};

enum Slot : uint8_t {
  kStop,
  kIterations,
  // Squared norms of residuals: the one to reach, the first, the latest and the least.
  kThreshold,
  kFirst,
  kSquares,
  kLeast,
  kRho,
  // The factors of vector updates. Once stopped they are all 0, so that x stays as it is.
  kKeep,  ///< Whether the iterate is the best so far, and the next is worse.
  kAlpha,
  kMinusAlpha,
  kOmega,
  kMinusOmega,
  kBeta,
  kMinusBetaOmega,
  kSlots,
};

/// The imaginary parts come after all real ones. Slots before kRho have none.
constexpr int kStateLength = 2 * kSlots;
using State = std::array<double, kStateLength>;
using StateExpr = std::array<Expr, kSlots>;

/// Of a run that is to bring the norm of its residual down to `threshold`.
State initial_state(double threshold);

inline Stop stop_of(const State& state) { return static_cast<Stop>(state[kStop]); }

/// Defines the state that follows `old`, given the latest two dot products.
struct Transition {
  const char* name;
  StateExpr (*define)(const StateExpr& old, const Expr& squares, const Expr& dot);
};

inline auto fields(const Transition& transition) {
  const auto& [name, define] = transition;
  return std::tuple(std::string(name), define);
}

// Parts of transitions. All values are float64, or from kRho on complex128 if the vectors are
// complex.

Expr is_running(const StateExpr& state);
/// `state`, which stops for `reason` if it is running and `condition` holds.
StateExpr stop_if(StateExpr state, const Expr& condition, Stop reason);
/// `value` while `state` is running, and otherwise 0.
Expr while_running(const StateExpr& state, const Expr& value);
/// Counts an iteration whose residual has these `squares`, and lets x take its step if that is
/// finite. The first call, at iteration -1, only takes note of the residual.
StateExpr end_iteration(const StateExpr& old, const Expr& squares, const Expr& rho);

}  // namespace tulle::topi::solvers
