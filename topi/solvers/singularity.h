// Tells a singular matrix from other causes of a failed solve.
#pragma once

#include "solvers/recurrence.h"

namespace tulle::topi::solvers {

/// Whether it finds a vector that A maps to zero, as far as rounding can tell. `at` has the last x
/// and its residual, and is overwritten. It takes about as many iterations as were `spent`, at
/// most.
bool finds_null_vector(Workspace& space, const Iterate& at, Recurrence& recurrence, int64_t spent);

}  // namespace tulle::topi::solvers
