// What the files of inverses share.
#pragma once

#include "tulle/topi/inverses.h"

namespace tulle::topi::solvers {

/// An Inverse that fits the matrix, without its `start`. Throws as inverses.h says.
Inverse outline_of(const SparseMatrix& a, const char* user);

/// As triangular_inverse, but it checks nothing, and passes over the other triangle. `in` and `out`
/// may be the same array.
LinearMap substitution(const SparseMatrix& a, Triangle triangle);

}  // namespace tulle::topi::solvers
