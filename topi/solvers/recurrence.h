// Krylov methods, as the work that they queue for one iteration. They decide nothing on the host.
#pragma once

#include <memory>

#include "solvers/preconditioners.h"

namespace tulle::topi::solvers {

/// The vectors that every method has.
struct Iterate {
  NDArray x;
  /// The residual of x, as the recurrence has it.
  NDArray r;
  /// The x that had the least such residual, if the latest has not.
  NDArray kept;
};

class Recurrence {
 public:
  virtual ~Recurrence() = default;

  /// Starts afresh from the iterate, after Workspace::begin.
  virtual void start() = 0;
  /// Leaves x alone if the state has stopped.
  virtual void iterate() = 0;
};

/// The arguments outlive the result.
using Method = std::unique_ptr<Recurrence> (*)(Workspace&, const Inverse&, const Iterate&);

std::unique_ptr<Recurrence> make_cg(Workspace& space, const Inverse& inverse, const Iterate& at);
std::unique_ptr<Recurrence> make_bicgstab(Workspace& space, const Inverse& inverse,
                                          const Iterate& at);

}  // namespace tulle::topi::solvers
