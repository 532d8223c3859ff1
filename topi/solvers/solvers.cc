// The solvers' entry points, and the checks of their input.
#include "tulle/topi/solvers.h"

#include <algorithm>
#include <cmath>

#include "solvers/refinement.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using solvers::Magnitude;
using solvers::Problem;
using solvers::Workspace;

constexpr int64_t kLargestBlock = 1024;

void check_options(const SolverOptions& options) {
  for (const auto& [name, value] : {std::pair{"rtol", options.rtol}, {"atol", options.atol}}) {
    if (value >= 0 && std::isfinite(value)) continue;
    throw ValueError(name, " must be finite and not negative, but is ", value);
  }
  if (options.max_iterations.value_or(0) < 0) {
    throw ValueError("maxiter must not be negative, but is ", options.max_iterations.value_or(0));
  }
  if (options.block_size < 1 || options.block_size > kLargestBlock) {
    throw ValueError("block_size must be from 1 to ", kLargestBlock, ", but is ",
                     options.block_size);
  }
  if (options.restart < 1) throw ValueError("restart must be at least 1, but is ", options.restart);
}

int64_t columns_of(const NDArray& array) { return array.rank() == 2 ? array.shape()[1] : 1; }

/// One column as kernels take it; a copy only if it must be.
NDArray placed(const NDArray& array, int64_t column, const Workspace& space) {
  const NDArray vector =
      array.view({space.rows()}, {array.strides()[0]},
                 array.rank() == 2 && array.size() > 0 ? column * array.strides()[1] : 0);
  const NDArray typed =
      vector.dtype() == space.dtype() ? vector : sparse::convert_values(vector, space.dtype());
  const bool is_placed = typed.device() == space.device() && runtime::is_plain(typed.tensor());
  return is_placed ? typed : typed.copy(space.device());
}

void check_input(const Workspace& space, const NDArray& b, const SolverOptions& options) {
  const SparseMatrix& matrix = space.system().diagonal_block;
  if (matrix.rows() != matrix.columns()) {
    throw ValueError("A must be square, but has shape (", matrix.rows(), ", ", matrix.columns(),
                     ")");
  }
  check_options(options);
  const auto check = [&](const NDArray& array, const char* name, bool has_columns) {
    if (array.rank() >= 1 && array.rank() <= 2 && array.shape()[0] == space.rows() && has_columns)
      return;
    throw ValueError(name, " must have shape (", space.rows(), ",) or (", space.rows(),
                     ", k), one value for each row of A and each right-hand side, but has shape ",
                     runtime::shape_text(array.shape().data(), array.rank()));
  };
  check(b, "b", columns_of(b) > 0);
  if (!options.x0) return;
  check(*options.x0, "x0", columns_of(*options.x0) == columns_of(b));
  if (options.x0->dtype().is_complex() && !space.dtype().is_complex())
    throw ValueError("x0 is complex, but neither A nor b is");
}

/// What all columns of b share.
struct Preparation {
  solvers::Preconditioning inverse;
  /// Of all processes.
  int64_t rows;
};

/// Every process learns whether any has refused its input, so that none is left waiting.
Preparation agreed(const Workspace& space, const NDArray& b, const SolverOptions& options) {
  const LinearSystem& system = space.system();
  enum : uint8_t { kRefusals, kRows };
  std::array<double, 2> sums{0, static_cast<double>(system.diagonal_block.rows())};
  const auto add_up = [&] {
    if (system.all_reduce) system.all_reduce(sums.data(), sums.size());
  };
  solvers::Preconditioning inverse;
  try {
    check_input(space, b, options);
    inverse = solvers::invert(space, options);
  } catch (const Error&) {
    sums[kRefusals] = 1;
    add_up();
    throw;
  }
  add_up();
  if (sums[kRefusals] != 0) throw ValueError("another process has refused its part of the input");
  return {inverse, static_cast<int64_t>(sums[kRows])};
}

/// `suffix` follows the row in a subscript.
Magnitude finite_norm(const NDArray& vector, const char* name, const std::string& suffix,
                      const Workspace& space) {
  const Magnitude norm = space.norm(vector);
  if (std::isfinite(norm)) return norm;
  const NDArray host = sparse::convert_values(vector, DataType::complex(128));
  const auto* first = host.data<solvers::Scalar>();
  const auto* last = first + host.size();
  const auto* found = std::find_if(first, last, [](solvers::Scalar v) {
    return !std::isfinite(v.real()) || !std::isfinite(v.imag());
  });
  if (found == last) throw ValueError(name, " must be finite, but is not in another process");
  throw ValueError(name, " must be finite in ", space.dtype(), ", but ", name, "[", found - first,
                   suffix, "] is ", std::isnan(std::abs(*found)) ? "NaN" : "infinite");
}

Problem problem_of(const Workspace& space, const Preparation& shared, const NDArray& b,
                   int64_t column, const SolverOptions& options) {
  const int64_t most = options.max_iterations.value_or(10 * shared.rows);
  const int64_t restart = std::max<int64_t>(std::min({options.restart, most, shared.rows}), 1);
  Problem problem{placed(b, column, space), 0, {}, shared.inverse, most, restart};
  const std::string suffix = columns_of(b) > 1 ? concat(", ", column) : "";
  problem.b_norm = finite_norm(problem.b, "b", suffix, space);
  if (!options.x0) return problem;
  problem.x0 = placed(*options.x0, column, space);
  finite_norm(*problem.x0, "x0", suffix, space);
  return problem;
}

/// What a check throws starts with the name of the solver.
template <typename Check>
auto blamed(const char* name, const Check& check) {
  try {
    return check();
  } catch (const ValueError& error) {
    throw ValueError(name, ": ", error.what());
  }
}

SolverResult solve(const char* name, solvers::Method method, const LinearSystem& system,
                   const NDArray& b, const SolverOptions& options) {
  if (!system.multiply || !system.subtract_product) {
    throw ValueError(name, ": the system needs both multiply and subtract_product");
  }
  Workspace space(system, solver_type(system.diagonal_block.dtype(), b.dtype()));
  const Preparation shared = blamed(name, [&] { return agreed(space, b, options); });
  const auto solve_column = [&](int64_t column) {
    const auto check = [&] { return problem_of(space, shared, b, column, options); };
    space.release_vectors();
    return refine(method, space, blamed(name, check), options);
  };
  SolverResult worst = solve_column(0);
  const int64_t columns = columns_of(b);
  NDArray x = worst.x;
  if (columns > 1) {
    // Each solution is a row here, and so a column of the transposed view.
    const NDArray all = NDArray::empty({columns, space.rows()}, space.dtype(), space.device());
    for (int64_t column = 0; column < columns; ++column) {
      const SolverResult result = column == 0 ? worst : solve_column(column);
      all.view({space.rows()}, {1}, column * space.rows()).copy_from(result.x);
      if (std::pair(!result.converged, result.residual) >
          std::pair(!worst.converged, worst.residual))
        worst = result;
    }
    x = all.view({space.rows(), columns}, {1, space.rows()}).copy(b.device());
  }
  worst.x = x.device() == b.device() ? x : x.copy(b.device());
  return worst;
}

LinearSystem system_of(const SparseMatrix& matrix, const SolverOptions& options) {
  return {matrix,
          [&matrix, product = ProductOptions{options.extended, ""}](const NDArray& in,
                                                                    const NDArray& out) {
            matrix.matmul(Side::kLeft, in, out, 1, 0, product);
          },
          [&matrix](const NDArray& in, const NDArray& out) {
            matrix.matmul(Side::kLeft, in, out, -1, 1, ProductOptions{true, ""});
          },
          {}};
}

}  // namespace

DataType solver_type(DataType matrix, DataType b) {
  const auto is_narrow = [](DataType type) {
    return type.part().bits <= (type.is_inexact() ? 32 : 16);
  };
  const bool is_single =
      is_narrow(b) && is_narrow(matrix) && (b.is_inexact() || matrix.is_inexact());
  return (b.is_complex() ? b : matrix).with_precision(is_single ? 32 : 64);
}

SolverResult cg(const LinearSystem& system, const NDArray& b, const SolverOptions& options) {
  return solve("cg", solvers::make_cg, system, b, options);
}

SolverResult cg(const SparseMatrix& matrix, const NDArray& b, const SolverOptions& options) {
  return cg(system_of(matrix, options), b, options);
}

SolverResult bicgstab(const LinearSystem& system, const NDArray& b, const SolverOptions& options) {
  return solve("bicgstab", solvers::make_bicgstab, system, b, options);
}

SolverResult bicgstab(const SparseMatrix& matrix, const NDArray& b, const SolverOptions& options) {
  return bicgstab(system_of(matrix, options), b, options);
}

SolverResult gmres(const LinearSystem& system, const NDArray& b, const SolverOptions& options) {
  return solve("gmres", solvers::make_gmres, system, b, options);
}

SolverResult gmres(const SparseMatrix& matrix, const NDArray& b, const SolverOptions& options) {
  return gmres(system_of(matrix, options), b, options);
}

SolverResult minres(const LinearSystem& system, const NDArray& b, const SolverOptions& options) {
  return solve("minres", solvers::make_minres, system, b, options);
}

SolverResult minres(const SparseMatrix& matrix, const NDArray& b, const SolverOptions& options) {
  return minres(system_of(matrix, options), b, options);
}

}  // namespace tulle::topi
