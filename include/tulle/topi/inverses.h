// Exact and approximate inverses of matrices, which solvers take as preconditioners.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tulle/topi/matrix.h"

namespace tulle::topi {

/// Reads `in` and writes `out`: compact vectors that do not overlap.
using LinearMap = std::function<void(const runtime::NDArray& in, const runtime::NDArray& out)>;

/// A square operator whose set-up is done. Copies share it, and any threads may use it at once.
struct Inverse {
  int64_t rows = 0;
  /// Of its vectors: float32, float64, complex64 or complex128.
  DataType dtype;
  runtime::Device device;
  /// Gives a map with working vectors of its own, for one thread at a time.
  std::function<LinearMap()> start;
};

// Each function works in the type and on the target of its matrices. They throw ValueError for one
// that is not square, and TypeError for one of another type than an Inverse can have.

struct Triangle {
  bool is_lower = true;
  /// Whether the diagonal counts as ones, whatever is stored there.
  bool has_unit_diagonal = false;
};

/// Its map also takes matrices, with a column for each right-hand side. Throws ValueError for an
/// element outside the triangle that is not zero, and for a zero on the diagonal.
Inverse triangular_inverse(const SparseMatrix& a, Triangle triangle);

/// ILU(0): factors on the pattern of `a` and its diagonal. Where a pivot is too small, the diagonal
/// is enlarged until none is. Throws ValueError for a row that no such shift cures.
Inverse incomplete_lu(const SparseMatrix& a);
/// IC(0), for a Hermitian matrix: the same with pivots that are positive.
Inverse incomplete_cholesky(const SparseMatrix& a);

/// The product with a matrix, such as a permutation or a small inverse.
Inverse multiplying(const SparseMatrix& matrix);
/// Applies each in turn.
Inverse chained(const std::vector<Inverse>& steps);

/// One level of a multigrid hierarchy, other than the coarsest.
struct Grid {
  SparseMatrix matrix;
  /// From the next level to this one, and back.
  SparseMatrix prolongation;
  SparseMatrix restriction;
  /// At least the largest eigenvalue of the matrix divided by its diagonal, for a Chebyshev
  /// polynomial as the smoother. With 0, the smoother is ILU(0), which needs no symmetry.
  double radius = 0;
};

/// One V-cycle, from the finest level on.
Inverse multigrid(const std::vector<Grid>& grids, const Inverse& coarsest);

}  // namespace tulle::topi
