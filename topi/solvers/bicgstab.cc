// Van der Vorst's BiCGStab, preconditioned on the right, so that r is the residual of A itself.
#include "solvers/recurrence.h"

namespace tulle::topi::solvers {
namespace {

/// Whether the dot product of a vector with the shadow residual is lost in rounding. Late in a run
/// such products are tiny as a rule, and the method still converges.
Expr is_orthogonal(const StateExpr& state, const Expr& squares, const Expr& dot) {
  const Expr least = select(state[kIterations] <= 0.0, constant(squares.type(), 0x1p-50), 0x1p-100);
  return math("abs", {dot}) <= least * math("sqrt", {squares}) * math("sqrt", {state[kFirst]});
}

/// After v · v and v · shadow.
StateExpr first_length(const StateExpr& old, const Expr& squares, const Expr& dot) {
  StateExpr next = stop_if(old, !is_finite(squares), Stop::kNonFinite);
  next = stop_if(next, is_orthogonal(old, squares, dot), Stop::kOrthogonal);
  next[kAlpha] = while_running(next, old[kRho] / conjugate(dot));
  next[kMinusAlpha] = -next[kAlpha];
  return next;
}

/// After t · t and t · s. Both are 0 if the first half of the step has solved the system.
StateExpr second_length(const StateExpr& old, const Expr& squares, const Expr& dot) {
  StateExpr next = stop_if(old, !is_finite(squares), Stop::kNonFinite);
  next[kOmega] = select(is_running(next) && squares > 0.0, dot / squares, 0.0);
  next[kMinusOmega] = -next[kOmega];
  return next;
}

/// After r · r and r · shadow.
StateExpr direction(const StateExpr& old, const Expr& squares, const Expr& dot) {
  const Expr rho = conjugate(dot);
  const Expr has_begun = old[kIterations] >= 0.0;
  StateExpr next = end_iteration(old, squares, rho);
  next = stop_if(next, has_begun && old[kOmega] == 0.0, Stop::kNoDescent);
  next = stop_if(next, has_begun && is_orthogonal(old, squares, rho), Stop::kOrthogonal);
  const Expr turns = is_running(next) && has_begun;
  const Expr beta_omega = rho / old[kRho] * old[kAlpha];
  next[kBeta] = select(turns, beta_omega / old[kOmega], 0.0);
  next[kMinusBetaOmega] = select(turns, -beta_omega, 0.0);
  return next;
}

class BiCgStab final : public QueuedRecurrence {
 public:
  using QueuedRecurrence::QueuedRecurrence;

 private:
  void queue_start() override {
    space_.scale(shadow_, 1, at_.r);
    turn();
  }

  void queue_iteration() override {
    inverse_.apply(space_, p_, y_);
    space_.system().multiply(y_, v_);
    space_.measure(dots_, v_, shadow_);
    space_.advance(first_length_);
    add_(s_, at_.r, space_.state(), +kMinusAlpha, v_);

    const NDArray& t = at_.r;  // Nothing reads the old residual again.
    inverse_.apply(space_, s_, z_);
    space_.system().multiply(z_, t);
    space_.measure(dots_, t, s_);
    space_.advance(second_length_);
    add_(at_.r, s_, space_.state(), +kMinusOmega, t);
    turn();
  }

  void turn() {
    space_.measure(dots_, at_.r, shadow_);
    space_.advance(direction_);
    space_.keep(at_.kept, at_.x);
    add_two_(at_.x, at_.x, space_.state(), +kAlpha, y_, +kOmega, z_);
    add_two_(p_, at_.r, space_.state(), +kBeta, p_, +kMinusBetaOmega, v_);
  }

  NDArray image_of(const NDArray& vector) const {
    return inverse_.map || inverse_.weights ? space_.working_vector() : vector;
  }

  const NDArray shadow_ = space_.working_vector();
  const NDArray p_ = space_.working_vector();
  const NDArray v_ = space_.working_vector();
  const NDArray s_ = space_.working_vector();
  /// M p and M s.
  const NDArray y_ = image_of(p_);
  const NDArray z_ = image_of(s_);

  const Kernels& kernels_ = space_.kernels();
  const runtime::Function& dots_ = kernels_.dots(false);
  const runtime::Function& add_ = kernels_.update(1, false);
  const runtime::Function& add_two_ = kernels_.update(2, false);
  const runtime::Function& first_length_ = kernels_.transition({"bicgstab_alpha", first_length});
  const runtime::Function& second_length_ = kernels_.transition({"bicgstab_omega", second_length});
  const runtime::Function& direction_ = kernels_.transition({"bicgstab_direction", direction});
};

}  // namespace

std::unique_ptr<Recurrence> make_bicgstab(const Setup& setup) {
  return std::make_unique<BiCgStab>(setup);
}

}  // namespace tulle::topi::solvers
