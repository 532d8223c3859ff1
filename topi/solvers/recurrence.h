// Krylov methods, as the work of their iterations.
#pragma once

#include <cmath>
#include <memory>

#include "solvers/preconditioners.h"

namespace tulle::topi::solvers {

/// The vectors that every method has.
struct Iterate {
  NDArray x;
  /// The residual of x at the start. A method may then use it as it likes.
  NDArray r;
  /// The x that had the least residual, if the latest state says that it has not.
  NDArray kept;
};

/// All of it outlives the recurrence.
struct Setup {
  Workspace& space;
  const Preconditioning& inverse;
  const Iterate& at;
  /// The most vectors that GMRES keeps.
  int64_t restart;
};

class Recurrence {
 public:
  virtual ~Recurrence() = default;

  /// Starts afresh from the iterate, and gives the state before the first iteration.
  virtual State start(const State& initial) = 0;
  /// Takes from one to `most` iterations, and gives the states on the way. Once one of them has
  /// stopped, x stays as it is.
  virtual const std::vector<State>& advance(int64_t most) = 0;
  /// Brings x up to date, for a method that puts that off.
  virtual void settle() {}
};

/// One that only queues its work, and whose scalars stay on the device.
class QueuedRecurrence : public Recurrence {
 public:
  explicit QueuedRecurrence(const Setup& setup)
      : space_(setup.space), inverse_(setup.inverse), at_(setup.at) {}

  State start(const State& initial) final {
    space_.begin(initial);
    queue_start();
    return space_.fetch().back();
  }

  const std::vector<State>& advance(int64_t most) final {
    for (int64_t i = 0; i < most; ++i) queue_iteration();
    return space_.fetch();
  }

 protected:
  virtual void queue_start() = 0;
  virtual void queue_iteration() = 0;

  Workspace& space_;
  const Preconditioning& inverse_;
  const Iterate& at_;
};

/// One whose scalars the host works out, so that it waits for the device in each iteration.
class HostRecurrence : public Recurrence {
 public:
  explicit HostRecurrence(const Setup& setup)
      : space_(setup.space), inverse_(setup.inverse), at_(setup.at) {}

  State start(const State& initial) final {
    states_ = {initial};
    const double squares = space_.dots(at_.r, at_.r).first;
    end_iteration(squares);
    if (is_running()) begin(squares);
    return states_[0];
  }

  const std::vector<State>& advance(int64_t /*most*/) final {
    iterate();
    return states_;
  }

 protected:
  /// Gets the squared norm of r.
  virtual void begin(double squares) = 0;
  virtual void iterate() = 0;

  bool is_running() const { return stop_of(states_[0]) == Stop::kNone; }
  void stop(Stop reason) {
    if (is_running()) states_[0][kStop] = static_cast<double>(reason);
  }

  /// Counts an iteration whose residual has these squares.
  void end_iteration(double squares) {
    State& state = states_[0];
    if (!std::isfinite(squares)) return stop(Stop::kNonFinite);
    state[kIterations] += 1;
    state[kSquares] = state[kLeast] = squares;
    if (squares <= state[kThreshold]) stop(Stop::kReached);
  }

  Workspace& space_;
  const Preconditioning& inverse_;
  const Iterate& at_;

 private:
  std::vector<State> states_;
};

using Method = std::unique_ptr<Recurrence> (*)(const Setup&);

std::unique_ptr<Recurrence> make_cg(const Setup& setup);
std::unique_ptr<Recurrence> make_bicgstab(const Setup& setup);
std::unique_ptr<Recurrence> make_gmres(const Setup& setup);
std::unique_ptr<Recurrence> make_minres(const Setup& setup);

}  // namespace tulle::topi::solvers
