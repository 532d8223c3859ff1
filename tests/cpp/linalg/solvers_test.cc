// What the solvers report is held against the residual of their x, worked out here.
#include "tulle/topi/solvers.h"

#include "linalg/suite.h"
#include "tulle/topi/selection.h"

namespace tulle::linalg_test {
namespace {

using topi::Preconditioner;
using topi::SolverResult;
using topi::SolverStatus;

enum class Method : uint8_t { kCg, kBicgstab, kGmres, kMinres };

bool has_full_diagonal(const Example& matrix) {
  int64_t count = 0;
  matrix.for_each([&](int64_t i, int64_t j, double value) { count += i == j && value != 0; });
  return count == matrix.rows;
}

/// ‖b − A · x‖₂ / ‖b‖₂. Each element of the residual may be off by the bound of its row, and each
/// norm by that of a sum of squares; `magnitude` is what makes one rounding cover all of that.
Sum true_residual(const Example& matrix, const Values& b, const Values& x, DataType type) {
  Sums rows(b.size());
  matrix.for_each([&](int64_t i, int64_t j, Wide value) { rows[i].add(-value * x[j]); });
  Wide squares = 0;
  Wide errors = 0;
  Wide b_squares = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    const Wide error = error_bound(rows[i].add(b[i]), type, Precision::kTwice);
    squares += rows[i].value * rows[i].value;
    errors += error * error;
    b_squares += Wide{b[i]} * b[i];
  }
  const Wide ratio = square_root(squares / b_squares);
  const Wide of_norms = error_bound({ratio, ratio, matrix.rows + 2}, type, Precision::kFloat64);
  const Wide unit = ulp_at(1, type) / 2;
  return {ratio, (square_root(errors / b_squares) + 2 * of_norms) / unit, 1};
}

class Systems : public Suite {
 protected:
  using Suite::Suite;

  double reachable() const { return type_.bits == 32 ? 1e-5 : 1e-11; }

  SolverResult solve(Method method, const Example& example, const Values& b,
                     Preconditioner preconditioner, double rtol) const {
    topi::SolverOptions how;
    how.rtol = rtol;
    how.preconditioner = preconditioner;
    how.extended = options().extended;
    how.max_iterations = 2000;
    const topi::SparseMatrix matrix = on_target(example, type_);
    if (method == Method::kGmres) return topi::gmres(matrix, to_device(b, type_), how);
    if (method == Method::kMinres) return topi::minres(matrix, to_device(b, type_), how);
    return method == Method::kCg ? topi::cg(matrix, to_device(b, type_), how)
                                 : topi::bicgstab(matrix, to_device(b, type_), how);
  }

  SolverResult solve_truthfully(Method method, const Example& example,
                                Preconditioner preconditioner, double rtol) const {
    const Values b = random_values(example.rows, type_, 1);
    SolverResult result = solve(method, example, b, preconditioner, rtol);
    const Sum exact = true_residual(example, b, values_of(result.x), type_);
    expect_within_bounds(concat(example.name, ", residual of ", result.residual, " after ",
                                result.iterations, " iterations"),
                         Values{result.residual}, {exact});
    EXPECT_EQ(result.converged, exact.value <= rtol) << result.reason;
    EXPECT_EQ(result.converged, result.status == SolverStatus::kConverged);
    return result;
  }

  /// A file's matrix need not be one on which the method converges.
  void check_solution(Method method, Preconditioner preconditioner) const {
    if (options().path.empty()) {
      const Example example =
          banded(120, method == Method::kCg || method == Method::kMinres, type_);
      const SolverResult result = solve_truthfully(method, example, preconditioner, reachable());
      EXPECT_TRUE(result.converged) << result.reason;
      return;
    }
    const Example& example = examples(type_)[0];
    if (example.rows == 0 || example.rows != example.columns ||
        (preconditioner != Preconditioner::kNone && !has_full_diagonal(example))) {
      GTEST_SKIP() << example.name << " is not square, or has a zero on its diagonal";
    }
    solve_truthfully(method, example, preconditioner, reachable());
  }

  /// A triangle has no fill, so its incomplete factors are exact.
  void check_factors_of_a_triangle() const {
    const topi::SparseMatrix lower =
        topi::band(on_target(banded(120, false, type_), type_), -120, 0);
    const Values x = random_values(120, type_, 1);
    const runtime::NDArray b = lower.matmul(topi::Side::kLeft, to_device(x, type_));
    for (const topi::Inverse& inverse :
         {topi::triangular_inverse(lower, {}), topi::incomplete_lu(lower)}) {
      const runtime::NDArray found = to_device(Values(120), type_);
      inverse.start()(b, found);
      const Values values = values_of(found);
      for (size_t i = 0; i < x.size(); ++i) EXPECT_NEAR(values[i], x[i], reachable());
    }
  }

  void check_unreachable_tolerance() const {
    const SolverResult result =
        solve_truthfully(Method::kCg, banded(120, true, type_), Preconditioner::kJacobi, 1e-20);
    EXPECT_EQ(result.status, SolverStatus::kToleranceUnreachable) << result.reason;
    EXPECT_LT(result.residual, reachable());
  }

  void check_indefinite_matrix() const {
    Example example = banded(120, true, type_);
    for (double& value : example.values) value = -value;
    const SolverResult result = solve_truthfully(Method::kCg, example, Preconditioner::kNone, 1e-5);
    EXPECT_EQ(result.status, SolverStatus::kNotPositiveDefinite) << result.reason;
  }

  void check_zero_right_side() const {
    const Values zeros(120);
    const SolverResult result =
        solve(Method::kCg, banded(120, true, type_), zeros, Preconditioner::kJacobi, 1e-5);
    EXPECT_TRUE(result.converged);
    expect_exactly("x", values_of(result.x), zeros);
  }
};

REAL_SUITE(Solvers, Systems);

TYPED_TEST(Solvers, Cg) { this->check_solution(Method::kCg, Preconditioner::kNone); }
TYPED_TEST(Solvers, CgJacobi) { this->check_solution(Method::kCg, Preconditioner::kJacobi); }
TYPED_TEST(Solvers, CgBlockJacobi) {
  this->check_solution(Method::kCg, Preconditioner::kBlockJacobi);
}
TYPED_TEST(Solvers, Bicgstab) { this->check_solution(Method::kBicgstab, Preconditioner::kNone); }
TYPED_TEST(Solvers, BicgstabJacobi) {
  this->check_solution(Method::kBicgstab, Preconditioner::kJacobi);
}
TYPED_TEST(Solvers, Gmres) { this->check_solution(Method::kGmres, Preconditioner::kJacobi); }
TYPED_TEST(Solvers, Minres) { this->check_solution(Method::kMinres, Preconditioner::kNone); }
TYPED_TEST(Solvers, FactorsOfATriangle) { this->check_factors_of_a_triangle(); }
TYPED_TEST(Solvers, UnreachableTolerance) { this->check_unreachable_tolerance(); }
TYPED_TEST(Solvers, IndefiniteMatrix) { this->check_indefinite_matrix(); }
TYPED_TEST(Solvers, ZeroRightSide) { this->check_zero_right_side(); }

}  // namespace
}  // namespace tulle::linalg_test
