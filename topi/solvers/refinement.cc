// A solve is a series of runs. In each, the recurrence solves A · d = r from d = 0, where r is the
// true residual of the last run's x, scaled to a norm near 1. Then x + d is judged by its own true
// residual. One run is the rule; more follow if rounding has led the recurrence astray.
#include "solvers/refinement.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <limits>

#include "solvers/singularity.h"
#include "tulle/base/error.h"

namespace tulle::topi::solvers {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kReportPeriod = std::chrono::milliseconds(50);
// What a later run is asked to gain before the truth is looked at again.
constexpr double kCautiousGain = 0.125;
// So many runs in a row that fail to halve the residual show that no further one will.
constexpr int kMostIdleRuns = 3;

/// An x and the norm of its true residual, which is infinite unless both are finite.
struct Solution {
  NDArray x;
  Magnitude norm;
};

class Refinement {
 public:
  Refinement(Workspace& space, const Problem& problem, const SolverOptions& options)
      : space_(space),
        problem_(problem),
        options_(options),
        goal_(std::max<Magnitude>(options.rtol * problem.b_norm, options.atol)),
        epsilon_(space.epsilon()),
        at_{space.working_vector(), space.working_vector(), space.working_vector()},
        current_(first_solution()),
        best_(current_) {
    history_.push_back(relative(current_.norm));
  }

  SolverResult solve(Method method) {
    if (best_.norm <= goal_) return result(Stop::kReached);
    recurrence_ = method({space_, problem_.inverse, at_, problem_.restart});
    // The recurrence says nothing of residuals below the rounding errors of its first one.
    Magnitude threshold = std::max(goal_, epsilon_ * current_.norm);
    double gain = kCautiousGain;
    for (int idle_runs = 0;;) {
      const Magnitude before = best_.norm;
      const State end = run(*recurrence_, threshold);
      const Stop stop = stop_of(end);
      idle_runs = best_.norm < before / 2 ? 0 : idle_runs + 1;
      if (best_.norm <= goal_) return result(stop);
      if (!std::isfinite(current_.norm)) return result(Stop::kNonFinite);
      if (!may_help_to_restart(end) || idle_runs == kMostIdleRuns) return result(stop);
      if (iterations() == problem_.max_iterations) return result(Stop::kNone);
      if (stop != Stop::kReached) continue;
      gain = current_.norm < 2 * threshold && idle_runs == 0 ? std::max(gain * gain, epsilon_)
                                                             : kCautiousGain;
      // Aiming a little past the goal leaves room for the error that has just shown.
      threshold = std::max(goal_ * (idle_runs == 0 ? 0.9 : 0.25), gain * current_.norm);
    }
  }

 private:
  int64_t iterations() const { return static_cast<int64_t>(history_.size()) - 1; }

  double relative(Magnitude norm) const {
    return norm == 0 ? 0 : static_cast<double>(norm / problem_.b_norm);
  }

  /// A new shadow residual usually cures a breakdown, unless the run had only just chosen one.
  static bool may_help_to_restart(const State& end) {
    const Stop stop = stop_of(end);
    return stop == Stop::kReached ||
           ((stop == Stop::kOrthogonal || stop == Stop::kNoDescent || stop == Stop::kExhausted) &&
            end[kIterations] > 0);
  }

  /// The factor by which true residuals are worked out. Small vectors are scaled up, or the error
  /// terms of their products would vanish. Large ones keep their small elements if there is room.
  double checking_scale() const {
    const double room = space_.dtype().part().bits == 64 ? 0x1p960 : 0x1p96;
    const double unit = unit_scale(problem_.b_norm);
    return unit >= 1 ? unit : std::min(1.0, unit * room);
  }

  /// Leaves the residual in r, times `residual_scale_`. It may overwrite `kept`.
  Solution judge(const NDArray& x) {
    residual_scale_ = checking_scale();
    if (residual_scale_ != 1) space_.scale(at_.kept, residual_scale_, x);
    space_.scale(at_.r, residual_scale_, problem_.b);
    space_.system().subtract_product(residual_scale_ != 1 ? at_.kept : x, at_.r);
    const Magnitude norm = space_.norm(at_.r) / residual_scale_;
    // An empty column hides its element of x from the residual.
    const bool is_finite = std::isfinite(norm) && std::isfinite(space_.norm(x));
    return {x, is_finite ? norm : std::numeric_limits<Magnitude>::infinity()};
  }

  Solution first_solution() {
    const NDArray x = space_.vector();
    if (problem_.x0 && problem_.b_norm > 0) {
      space_.scale(x, 1, *problem_.x0);
      Solution guess = judge(x);
      // In the residual of a worse guess than this, b is lost in rounding.
      if (guess.norm <= std::max(problem_.b_norm / epsilon_, goal_)) return guess;
    }
    space_.scale(x, 0, problem_.b);
    residual_scale_ = unit_scale(problem_.b_norm);
    space_.scale(at_.r, residual_scale_, problem_.b);
    return {x, problem_.b_norm};
  }

  /// The current x plus a run's correction, as a new array.
  NDArray corrected(const NDArray& correction) const {
    NDArray x = space_.vector();
    space_.blend(x, {{1, current_.x}, {1 / scale_, correction}});
    return x;
  }

  Solution consider(const NDArray& correction) {
    Solution solution = judge(corrected(correction));
    if (solution.norm < best_.norm) best_ = solution;
    return solution;
  }

  /// Iterates until the recurrence stops or the iterations are spent, and judges what it found.
  State run(Recurrence& recurrence, Magnitude threshold) {
    scale_ = unit_scale(current_.norm);
    // In two steps, as the ratio of two scales need not be finite.
    for (Magnitude rest = Magnitude{scale_} / residual_scale_; rest != 1;) {
      const double factor = unit_scale(1 / rest);
      space_.scale(at_.r, factor, at_.r);
      rest /= factor;
    }
    space_.scale(at_.x, 0, at_.r);

    State state = recurrence.start(initial_state(static_cast<double>(threshold * scale_)));
    while (stop_of(state) == Stop::kNone && iterations() < problem_.max_iterations) {
      const int64_t count = std::min(batch(), problem_.max_iterations - iterations());
      for (const State& later : recurrence.advance(count)) {
        if (later[kIterations] > state[kIterations]) record(later, recurrence);
        state = later;
      }
      if (stop_of(state) == Stop::kNone && has_stalled())
        state[kStop] = static_cast<double>(Stop::kStalled);
      report();
    }

    if (state[kIterations] > 0) recurrence.settle();
    if (state[kSquares] > state[kLeast]) consider(at_.kept);
    current_ = consider(at_.x);
    if (std::isfinite(current_.norm)) history_.back() = relative(current_.norm);
    return state;
  }

  /// A GPU gets several iterations at once, unless the caller's code runs in each.
  int64_t batch() const {
    const bool is_watched = options_.callback || space_.system().all_reduce ||
                            std::holds_alternative<LinearMap>(options_.preconditioner);
    return space_.device().is_cpu() || is_watched ? 1 : Workspace::kLongestBatch;
  }

  bool has_stalled() const {
    return options_.patience && iterations() - last_gain_ >= *options_.patience;
  }

  void record(const State& state, Recurrence& recurrence) {
    history_.push_back(relative(Magnitude{std::sqrt(state[kSquares])} / scale_));
    least_ = std::min(least_, history_.back());
    if (least_ <= milestone_ * history_.front() / 10) {
      milestone_ = least_ / history_.front();
      last_gain_ = iterations();
    }
    if (!options_.callback) return;
    recurrence.settle();
    options_.callback(corrected(at_.x));
  }

  void report() {
    if (!options_.on_progress || Clock::now() < next_report_) return;
    const double first = history_.front();
    const double digits = std::log(std::min(least_, first) / first) /
                          std::log(std::max(relative(goal_) / first, epsilon_));
    const double spent =
        static_cast<double>(iterations()) / static_cast<double>(problem_.max_iterations);
    options_.on_progress(std::min(std::max(spent, digits), 1.0), iterations(), history_.back());
    next_report_ = Clock::now() + kReportPeriod;
  }

  /// Whether a failure is worth the search for a singular matrix.
  bool is_suspect(Stop stop) const {
    const bool was_cut_short = (stop == Stop::kNone && options_.max_iterations) || has_stalled();
    const bool lacks_precision = stop == Stop::kReached && space_.dtype().part().bits == 32;
    return !was_cut_short && !lacks_precision && relative(best_.norm) > std::sqrt(epsilon_);
  }

  std::pair<SolverStatus, std::string> verdict(Stop stop) const {
    using Status = SolverStatus;
    if (best_.norm <= goal_) return {Status::kConverged, "converged"};
    const bool is_singular =
        is_suspect(stop) && finds_null_vector(space_, at_, *recurrence_, iterations());
    switch (is_singular ? Stop::kSingular : stop) {
      case Stop::kSingular:
        return {Status::kSingular,
                concat("singular: in ", space_.dtype(),
                       ", A maps a vector to zero, and no x was found that gives b")};
      case Stop::kExhausted:
      case Stop::kStalled:
        return {Status::kStalled, concat("stalled: the residual stays near ", std::setprecision(2),
                                         relative(best_.norm))};
      case Stop::kNone:
        return {Status::kMaxIterations,
                concat("maxiter: the limit of ", problem_.max_iterations, " is reached")};
      case Stop::kReached:
        return {Status::kToleranceUnreachable,
                concat("tolerance unreachable: in ", space_.dtype(), " the residual stagnates at ",
                       std::setprecision(2), relative(best_.norm), ", above ", relative(goal_))};
      case Stop::kIndefinite:
        return {Status::kNotPositiveDefinite,
                "not positive definite: p'Ap <= 0 for a search direction p"};
      case Stop::kIndefinitePreconditioner:
        return {Status::kNotPositiveDefinite,
                "not positive definite: r'Mr <= 0 for the preconditioner M and a residual r"};
      case Stop::kOrthogonal:
        return {Status::kBreakdown, "breakdown: a vector is orthogonal to the shadow residual"};
      case Stop::kNoDescent:
        return {Status::kBreakdown, "breakdown: the stabilising step has length 0"};
      case Stop::kNonFinite: break;
    }
    return {Status::kNonFinite, concat("non-finite values: A or M gave NaN or infinity, or ",
                                       space_.dtype(), " overflowed")};
  }

  SolverResult result(Stop stop) {
    auto [status, reason] = verdict(stop);
    return {best_.x,
            status == SolverStatus::kConverged,
            status,
            std::move(reason),
            iterations(),
            relative(best_.norm),
            std::move(history_)};
  }

  Workspace& space_;
  const Problem& problem_;
  const SolverOptions& options_;
  Magnitude goal_;
  double epsilon_;
  Iterate at_;
  std::unique_ptr<Recurrence> recurrence_;
  /// What r is multiplied by: between two runs, and within one.
  double residual_scale_ = 1;
  double scale_ = 1;
  Solution current_;
  Solution best_;
  std::vector<double> history_;
  double least_ = std::numeric_limits<double>::infinity();
  /// The share of the first residual that was left at the latest gain of a factor of ten.
  double milestone_ = 1;
  int64_t last_gain_ = 0;
  Clock::time_point next_report_ = Clock::now() + kReportPeriod;
};

}  // namespace

SolverResult refine(Method method, Workspace& space, const Problem& problem,
                    const SolverOptions& options) {
  return Refinement(space, problem, options).solve(method);
}

}  // namespace tulle::topi::solvers
