// Iterative solvers for A · x = b, whose verdict rests on the true residual. See docs/solvers.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tulle/topi/inverses.h"

namespace tulle::topi {

enum class Preconditioner : uint8_t {
  kNone,
  kJacobi,       ///< The inverse of the diagonal.
  kBlockJacobi,  ///< The inverses of the blocks along the diagonal.
};

/// What any function in here throws ends the solve, and passes on to its caller.
struct SolverOptions {
  /// The first guess. Absent: zeros.
  std::optional<runtime::NDArray> x0;
  /// The goal is ‖b − A · x‖₂ ≤ max(rtol · ‖b‖₂, atol).
  double rtol = 1e-5;
  double atol = 0;
  /// Absent: ten times the number of rows.
  std::optional<int64_t> max_iterations;
  /// An approximation of A⁻¹. A map gets vectors of the solver's type, on its device. An Inverse
  /// may have another precision.
  std::variant<Preconditioner, LinearMap, Inverse> preconditioner = Preconditioner::kNone;
  /// For kBlockJacobi. Blocks of 6 hold whole nodes of meshes with 1, 2, 3 or 6 unknowns each.
  int64_t block_size = 6;
  /// Whether every product is made in extended precision, and not just those of true residuals.
  bool extended = false;
  /// Gets a new array with the iterate after each iteration.
  std::function<void(const runtime::NDArray& x)> callback;
  /// Called about 20 times a second with an estimate, from 0 to 1, of the work that is done.
  std::function<void(double done, int64_t iterations, double residual)> on_progress;
  /// For GMRES: the iterations after which it starts again, for each of which it keeps a vector.
  int64_t restart = 30;
  /// A solve gives up once so many iterations have failed to gain a factor of ten.
  std::optional<int64_t> patience = {};
};

enum class SolverStatus : uint8_t {
  kConverged,
  kMaxIterations,
  kNotPositiveDefinite,  ///< The matrix or the preconditioner, in CG or MINRES.
  kBreakdown,
  kToleranceUnreachable,
  kNonFinite,
  kSingular,  ///< A maps a vector to zero, as far as rounding can tell.
  kStalled,
};

/// With several right-hand sides, all but `x` tell of the one that has fared worst.
struct SolverResult {
  /// On the device of b. Without convergence, the finite iterate with the least residual.
  runtime::NDArray x;
  bool converged = false;
  SolverStatus status = SolverStatus::kMaxIterations;
  /// The status, for people.
  std::string reason;
  int64_t iterations = 0;
  /// ‖b − A · x‖₂ / ‖b‖₂ for this x, from a product in extended precision. 0 if b is.
  double residual = 0;
  /// The same ratio at the start and after each iteration, mostly as the recurrence has it.
  std::vector<double> history;
};

/// All that a solver needs of a matrix. Its rows may be spread over processes, which then all call
/// the solver with their parts of b and x0, and return or throw together. A part may be empty.
struct LinearSystem {
  /// The square of this process's rows and the same columns. It gives the length, the type and the
  /// target of the vectors, and the Jacobi preconditioners.
  SparseMatrix diagonal_block;
  /// out = A · in.
  LinearMap multiply;
  /// out = out − A · in, as if computed in twice the precision and rounded once.
  LinearMap subtract_product;
  /// Replaces each number with its sum over the processes, the same in all. Empty for one process.
  std::function<void(double* sums, int count)> all_reduce;
};

// b and x0 are vectors, or matrices with a column for each right-hand side, of any type, strides
// and device. The work is done on the matrix's target, in solver_type.
//
// They throw ValueError for a matrix that is not square, a vector that does not fit or is not
// finite, an option out of range, and a diagonal or block that a preconditioner cannot invert.

/// Single precision if that holds the types of both A and b, and complex if either is.
DataType solver_type(DataType matrix, DataType b);

/// Conjugate gradients, for a symmetric or Hermitian positive definite matrix.
SolverResult cg(const SparseMatrix& matrix, const runtime::NDArray& b,
                const SolverOptions& options = {});
SolverResult cg(const LinearSystem& system, const runtime::NDArray& b,
                const SolverOptions& options = {});

/// Stabilised biconjugate gradients, for any regular matrix.
SolverResult bicgstab(const SparseMatrix& matrix, const runtime::NDArray& b,
                      const SolverOptions& options = {});
SolverResult bicgstab(const LinearSystem& system, const runtime::NDArray& b,
                      const SolverOptions& options = {});

/// Generalised minimal residuals, for any regular matrix.
SolverResult gmres(const SparseMatrix& matrix, const runtime::NDArray& b,
                   const SolverOptions& options = {});
SolverResult gmres(const LinearSystem& system, const runtime::NDArray& b,
                   const SolverOptions& options = {});

/// Minimal residuals, for a symmetric or Hermitian matrix and a positive definite preconditioner.
SolverResult minres(const SparseMatrix& matrix, const runtime::NDArray& b,
                    const SolverOptions& options = {});
SolverResult minres(const LinearSystem& system, const runtime::NDArray& b,
                    const SolverOptions& options = {});

}  // namespace tulle::topi
