// Preconditioned conjugate gradients.
#include <utility>

#include "solvers/merged_step.h"

namespace tulle::topi::solvers {

StateExpr cg_step_length(const StateExpr& old, const Expr& /*squares*/, const Expr& dot) {
  const Expr curvature = real_part(dot);
  const Expr alpha = real_part(old[kRho]) / curvature;
  StateExpr next = stop_if(old, !is_finite(curvature), Stop::kNonFinite);
  next = stop_if(next, curvature <= 0.0, Stop::kIndefinite);
  next[kAlpha] = while_running(next, alpha);
  next[kMinusAlpha] = -next[kAlpha];
  return next;
}

StateExpr cg_direction(const StateExpr& old, const Expr& squares, const Expr& dot) {
  const Expr rho = real_part(dot);
  StateExpr next =
      stop_if(end_iteration(old, squares, rho), rho <= 0.0, Stop::kIndefinitePreconditioner);
  next[kBeta] =
      select(is_running(next) && old[kIterations] >= 0.0, rho / real_part(old[kRho]), 0.0);
  return next;
}

namespace {

class ConjugateGradients final : public QueuedRecurrence {
 public:
  explicit ConjugateGradients(const Setup& setup) : QueuedRecurrence(setup) {
    if (!inverse_.map) merged_.emplace(setup);
  }

 private:
  void queue_start() override {
    has_stepped_ = false;
    turn();
  }

  void queue_iteration() override {
    space_.system().multiply(p_, q_);
    if (std::exchange(has_stepped_, true) && merged_) return merged_->queue(p_, q_);
    space_.measure(dots_, p_, q_);
    space_.advance(step_length_);
    add_(at_.r, at_.r, space_.state(), +kMinusAlpha, q_);
    turn();
  }

  /// x takes its step only here, where it is known whether that leads to a better iterate.
  void turn() {
    if (inverse_.map) inverse_.map(at_.r, q_);
    const NDArray& z = inverse_.map ? q_ : at_.r;
    space_.measure(residual_dots_, at_.r, inverse_.weights ? *inverse_.weights : z);
    space_.advance(direction_);
    space_.keep(at_.kept, at_.x);
    add_(at_.x, at_.x, space_.state(), +kAlpha, p_);
    if (inverse_.weights) {
      add_to_z_(p_, at_.r, *inverse_.weights, space_.state(), +kBeta, p_);
    } else {
      add_to_z_(p_, z, space_.state(), +kBeta, p_);
    }
  }

  std::optional<MergedStep> merged_;
  bool has_stepped_ = false;
  const NDArray p_ = space_.working_vector();
  /// A p, and then z = M r unless that is worked out wherever it is read.
  const NDArray q_ = space_.working_vector();

  const Kernels& kernels_ = space_.kernels();
  const runtime::Function& dots_ = kernels_.dots(false);
  const runtime::Function& residual_dots_ = kernels_.dots(inverse_.weights.has_value());
  const runtime::Function& add_ = kernels_.update(1, false);
  const runtime::Function& add_to_z_ = kernels_.update(1, inverse_.weights.has_value());
  const runtime::Function& step_length_ = kernels_.transition({"cg_step_length", cg_step_length});
  const runtime::Function& direction_ = kernels_.transition({"cg_direction", cg_direction});
};

}  // namespace

std::unique_ptr<Recurrence> make_cg(const Setup& setup) {
  return std::make_unique<ConjugateGradients>(setup);
}

}  // namespace tulle::topi::solvers
