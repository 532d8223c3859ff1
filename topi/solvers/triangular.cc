// Forward and backward substitution.
#include "solvers/triangular.h"

#include <algorithm>

#include "kernels/arrays.h"
#include "kernels/cell.h"
#include "solvers/levels.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"
#include "tulle/topi/selection.h"

namespace tulle::topi {
namespace solvers {
namespace {

using runtime::NDArray;

/// Without "b", the right-hand side is in "x".
void write_substitution(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const Tensor& x = frame["x"];
  const Tensor& b = frame.has("b") ? frame["b"] : x;
  for_each_row(frame, [&](const Expr& /*task*/, const Expr& at) {
    const Expr row = builder.let("row", to_index(frame["order"](at)));
    const auto for_each_entry = [&](const std::function<void(const Expr&, const Expr&)>& body) {
      frame.serial(frame["offsets"](at), frame["offsets"](at + 1), [&](const Expr& position) {
        body(builder.let("value", frame["values"](position)),
             builder.let("column", to_index(frame["columns"](position))));
      });
    };
    const auto divided = [&](const Expr& rest) {
      return frame.has("pivots") ? rest / frame["pivots"](at) : rest;
    };
    if (x.rank() == 1) {
      const Cell rest(builder, "rest", x.dtype(), b(row));
      for_each_entry(
          [&](const Expr& value, const Expr& column) { rest.set(rest.get() - value * x(column)); });
      return builder.store(x, {row}, divided(rest.get()));
    }
    const auto set_row = [&](const std::function<Expr(const Expr&)>& element) {
      builder.loop("j", 0, x.shape()[1],
                   frame.target.is_cuda() ? LoopKind::kSerial : LoopKind::kVectorized,
                   [&](const Expr& j) { builder.store(x, {row, j}, element(j)); });
    };
    if (frame.has("b")) set_row([&](const Expr& j) { return b(row, j); });
    for_each_entry([&](const Expr& value, const Expr& column) {
      set_row([&](const Expr& j) { return x(row, j) - value * x(column, j); });
    });
    if (frame.has("pivots")) set_row([&](const Expr& j) { return divided(x(row, j)); });
  });
}

/// The first row for which `flags`, a bool array, has `wanted`; or else their number.
int64_t first_with(const NDArray& flags, bool wanted) {
  const NDArray host = sparse::convert_values(flags, DataType::boolean());
  const auto* first = host.data<uint8_t>();
  return std::find(first, first + host.size(), wanted ? 1 : 0) - first;
}

void expect_triangular(const SparseMatrix& a, bool is_lower) {
  if (levels_of(a, is_lower).is_triangular) return;
  const SparseMatrix rest = band(a, is_lower ? 1 : -a.rows(), is_lower ? a.rows() : -1);
  const int64_t position = first_with(rest.data(), true);
  if (position == rest.entries()) return;
  rest.pattern().visit([&](const auto* indptr, const auto* indices) {
    const int64_t row = std::upper_bound(indptr, indptr + a.rows(), position) - indptr - 1;
    throw ValueError("A is not ", is_lower ? "lower" : "upper", " triangular: A[", row, ", ",
                     indices[position], "] is not zero. Take ", is_lower ? "tril" : "triu",
                     "(A) to leave out the rest");
  });
}

}  // namespace

Inverse outline_of(const SparseMatrix& a, const char* user) {
  if (a.rows() != a.columns()) {
    throw ValueError(user, " needs a square matrix, but A has shape (", a.rows(), ", ", a.columns(),
                     ")");
  }
  if (!a.dtype().is_inexact() || a.dtype().bits < 32)
    throw TypeError(user, " needs single or double precision, but A is ", a.dtype());
  return {a.rows(), a.dtype(), a.device(), {}};
}

LinearMap substitution(const SparseMatrix& a, Triangle triangle) {
  const Levels& levels = levels_of(a, triangle.is_lower);
  Loops matrix;
  matrix.read("order", levels.order).read("offsets", levels.offsets);
  matrix.read("columns", levels.columns).read("values", gathered(a.placed_data(), levels.sources));
  if (!triangle.has_unit_diagonal)
    matrix.read("pivots", gathered(a.placed_data(), levels.ordered_diagonal));
  const Target& target = unchecked_target(a.target());
  // The matrix keeps the levels alive.
  return [a, &levels, &target, matrix](const NDArray& in, const NDArray& out) {
    if (out.size() == 0) return;
    Loops loops = matrix;
    if (in.data() != out.data()) loops.read("b", in);
    Levels::declare(loops.write("x", out));
    levels.run(loops.compile(target, "substitute", write_substitution), loops.arrays(),
               runtime::get_num_threads());
  };
}

}  // namespace solvers

Inverse triangular_inverse(const SparseMatrix& a, Triangle triangle) {
  using runtime::NDArray;
  Inverse inverse = solvers::outline_of(a, "a triangular solve");
  solvers::expect_triangular(a, triangle.is_lower);
  if (!triangle.has_unit_diagonal) {
    const NDArray pivots =
        gathered(a.placed_data(), solvers::levels_of(a, triangle.is_lower).diagonal);
    if (const int64_t row = solvers::first_with(pivots, false); row < a.rows())
      throw ValueError("A is singular: the pivot of row ", row, ", A[", row, ", ", row,
                       "], is zero");
  }
  const LinearMap checked = [outline = inverse, map = solvers::substitution(a, triangle)](
                                const NDArray& in, const NDArray& out) {
    if (in.rank() < 1 || in.rank() > 2 || in.shape()[0] != outline.rows ||
        in.shape() != out.shape())
      throw ValueError("b and x must have one shape, of ", outline.rows,
                       " rows and at most 2 axes");
    if (in.dtype() != outline.dtype || out.dtype() != outline.dtype)
      throw TypeError("b and x must have the matrix's dtype, ", outline.dtype);
    map(in, out);
  };
  inverse.start = [checked] { return checked; };
  return inverse;
}

}  // namespace tulle::topi
