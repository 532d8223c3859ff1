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

DataType working_type(const SparseMatrix& matrix, DataType b) {
  const auto is_narrow = [](DataType type) { return type.bits <= (type.is_float() ? 32 : 16); };
  const bool is_single =
      is_narrow(b) && is_narrow(matrix.dtype()) && (b.is_float() || matrix.dtype().is_float());
  return DataType::floating(is_single ? 32 : 64);
}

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
}

/// `vector` as kernels take it; a copy only if it must be.
NDArray placed(const NDArray& vector, const char* name, const Workspace& space) {
  const int64_t rows = space.rows();
  if (vector.shape() == runtime::Shape{rows, 1})
    return placed(vector.view({rows}, {vector.strides()[0]}), name, space);
  if (vector.rank() != 1 || vector.size() != rows) {
    throw ValueError(name, " must have shape (", rows, ",) or (", rows,
                     ", 1), one value for each row of A, but has shape ",
                     runtime::shape_text(vector.shape().data(), vector.rank()));
  }
  const NDArray typed =
      vector.dtype() == space.dtype() ? vector : sparse::convert_values(vector, space.dtype());
  const bool is_placed = typed.device() == space.device() && runtime::is_plain(typed.tensor());
  return is_placed ? typed : typed.copy(space.device());
}

Problem local_problem(const Workspace& space, const NDArray& b, const SolverOptions& options) {
  const SparseMatrix& matrix = space.system().diagonal_block;
  if (matrix.rows() != matrix.columns()) {
    throw ValueError("A must be square, but has shape (", matrix.rows(), ", ", matrix.columns(),
                     ")");
  }
  check_options(options);
  return {placed(b, "b", space), 0,
          options.x0 ? std::optional(placed(*options.x0, "x0", space)) : std::nullopt,
          solvers::invert(space, options), 0};
}

/// Every process learns whether any has refused its input, so that none is left waiting.
Problem agreed_problem(const Workspace& space, const NDArray& b, const SolverOptions& options) {
  const LinearSystem& system = space.system();
  enum : uint8_t { kRefusals, kRows };
  std::array<double, 2> sums{0, static_cast<double>(system.diagonal_block.rows())};
  const auto add_up = [&] {
    if (system.all_reduce) system.all_reduce(sums.data(), sums.size());
  };
  Problem problem = [&] {
    try {
      return local_problem(space, b, options);
    } catch (const Error&) {
      sums[kRefusals] = 1;
      add_up();
      throw;
    }
  }();
  add_up();
  if (sums[kRefusals] != 0) throw ValueError("another process has refused its part of the input");
  problem.max_iterations = options.max_iterations.value_or(10 * static_cast<int64_t>(sums[kRows]));
  return problem;
}

Magnitude finite_norm(const NDArray& vector, const char* name, const Workspace& space) {
  const Magnitude norm = space.norm(vector);
  if (std::isfinite(norm)) return norm;
  const NDArray host = sparse::convert_values(vector, DataType::floating(64));
  const double* first = host.data<double>();
  const double* last = first + host.size();
  const double* found = std::find_if(first, last, [](double v) { return !std::isfinite(v); });
  if (found == last) throw ValueError(name, " must be finite, but is not in another process");
  throw ValueError(name, " must be finite in ", space.dtype(), ", but ", name, "[", found - first,
                   "] is ", std::isnan(*found) ? "NaN" : "infinite");
}

Problem checked_problem(const char* name, const Workspace& space, const NDArray& b,
                        const SolverOptions& options) {
  try {
    Problem problem = agreed_problem(space, b, options);
    problem.b_norm = finite_norm(problem.b, "b", space);
    if (problem.x0) finite_norm(*problem.x0, "x0", space);
    return problem;
  } catch (const ValueError& error) {
    throw ValueError(name, ": ", error.what());
  }
}

SolverResult solve(const char* name, solvers::Method method, const LinearSystem& system,
                   const NDArray& b, const SolverOptions& options) {
  if (!system.multiply || !system.subtract_product) {
    throw ValueError(name, ": the system needs both multiply and subtract_product");
  }
  Workspace space(system, working_type(system.diagonal_block, b.dtype()));
  SolverResult result = refine(method, space, checked_problem(name, space, b, options), options);
  if (result.x.device() != b.device()) result.x = result.x.copy(b.device());
  return result;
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

}  // namespace tulle::topi
