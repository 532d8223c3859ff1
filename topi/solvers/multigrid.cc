// Inverses that are made of others: chains and V-cycles.
#include <cmath>
#include <optional>

#include "kernels/launcher.h"
#include "solvers/kernels.h"
#include "solvers/triangular.h"
#include "tulle/base/error.h"
#include "tulle/topi/algebra.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

/// The roots of the Chebyshev polynomial of the fourth kind and degree 2, as shares of the radius.
/// It damps all eigenvalues up to 1.25 times that, and needs no bound from below.
constexpr std::array kRoots{0.3454915028125263, 0.9045084971874737};

NDArray vector_of(const Inverse& model, int64_t rows) {
  return NDArray::empty({rows}, model.dtype, model.device);
}

/// (out, step, b, diagonal, [x, product]) gives x + step · (b − product) / diagonal.
Kernel define_relaxation(const Target& /*target*/, DataType dtype, bool has_x) {
  const Shape shape{size_var("n", int64_t{1} << 20)};
  const Expr step = var("step", dtype.part());
  const Tensor b = placeholder(shape, dtype, "b");
  const Tensor diagonal = placeholder(shape, dtype, "diagonal");
  const Tensor x = placeholder(shape, dtype, "x");
  const Tensor product = placeholder(shape, dtype, "product");
  const auto element = [&](const std::vector<Expr>& i) {
    const Expr change = (has_x ? b(i) - product(i) : b(i)) * step / diagonal(i);
    const Expr safe = select(diagonal(i) == 0, 0, change);
    return has_x ? x(i) + safe : safe;
  };
  const Tensor out = compute(shape, element, "relax");
  Kernel kernel{"relax", {out}, {out, step, b, diagonal}};
  if (has_x) kernel.arguments.insert(kernel.arguments.end(), {x, product});
  return kernel;
}

/// What all cycles share of one level.
struct Level {
  Grid grid;
  /// One of the two.
  std::optional<NDArray> diagonal;
  std::optional<Inverse> factors;
};

class Cycle {
 public:
  Cycle(const Level& level, const Inverse& coarser)
      : level_(level),
        coarser_(coarser.start()),
        factors_(level.factors ? level.factors->start() : LinearMap()),
        work_(vector_of(coarser, level.grid.matrix.rows())),
        change_(vector_of(coarser, factors_ ? work_.size() : 0)),
        coarse_b_(vector_of(coarser, coarser.rows)),
        coarse_x_(vector_of(coarser, coarser.rows)) {}

  void operator()(const NDArray& b, const NDArray& x) const {
    const Grid& grid = level_.grid;
    smooth(b, x, true);
    residual(b, x);
    grid.restriction.matmul(Side::kLeft, work_, coarse_b_);
    coarser_(coarse_b_, coarse_x_);
    grid.prolongation.matmul(Side::kLeft, coarse_x_, x, 1, 1);
    smooth(b, x, false);
  }

 private:
  void residual(const NDArray& b, const NDArray& x) const {
    level_.grid.matrix.matmul(Side::kLeft, x, work_);
    blend_(work_, 1.0, b, -1.0, work_);
  }

  void smooth(const NDArray& b, const NDArray& x, bool is_zero) const {
    if (!level_.diagonal) {
      if (is_zero) return factors_(b, x);
      residual(b, x);
      factors_(work_, change_);
      blend_(x, 1.0, x, 1.0, change_);
      return;
    }
    for (const double root : kRoots) {
      const double step = 1 / (root * level_.grid.radius);
      if (std::exchange(is_zero, false)) {
        first_step_(x, step, b, *level_.diagonal);
      } else {
        level_.grid.matrix.matmul(Side::kLeft, x, work_);
        later_step_(x, step, b, *level_.diagonal, x, work_);
      }
    }
  }

  Level level_;
  LinearMap coarser_;
  LinearMap factors_;
  NDArray work_;
  NDArray change_;
  NDArray coarse_b_;
  NDArray coarse_x_;
  const Target& target_ = unchecked_target(level_.grid.matrix.target());
  const runtime::Function& blend_ = solvers::Kernels(work_.dtype(), target_).blend(2);
  const runtime::Function& first_step_ = compiled(target_, define_relaxation, work_.dtype(), false);
  const runtime::Function& later_step_ = compiled(target_, define_relaxation, work_.dtype(), true);
};

void expect_fit(const SparseMatrix& matrix, const char* role, int64_t rows, int64_t columns,
                const Inverse& model) {
  if (matrix.rows() == rows && matrix.columns() == columns && matrix.dtype() == model.dtype &&
      matrix.device() == model.device)
    return;
  throw ValueError("multigrid: a level's ", role, " must be ", rows, " by ", columns, " of ",
                   model.dtype, " on ", model.device.name(), ", but is ", matrix.rows(), " by ",
                   matrix.columns(), " of ", matrix.dtype(), " on ", matrix.device().name());
}

}  // namespace

Inverse multiplying(const SparseMatrix& matrix) {
  Inverse inverse = solvers::outline_of(matrix, "a preconditioner");
  inverse.start = [matrix]() -> LinearMap {
    return [matrix](const NDArray& in, const NDArray& out) { matrix.matmul(Side::kLeft, in, out); };
  };
  return inverse;
}

Inverse chained(const std::vector<Inverse>& steps) {
  if (steps.empty()) throw ValueError("a chain of inverses needs at least one");
  Inverse inverse = steps[0];
  for (const Inverse& step : steps) {
    if (step.rows != inverse.rows || step.dtype != inverse.dtype || step.device != inverse.device)
      throw ValueError("the inverses of a chain must have one size, one dtype and one device");
  }
  inverse.start = [steps]() -> LinearMap {
    std::vector<LinearMap> maps;
    maps.reserve(steps.size());
    for (const Inverse& step : steps) maps.push_back(step.start());
    return
        [maps, work = vector_of(steps[0], steps[0].rows)](const NDArray& in, const NDArray& out) {
          const NDArray* from = &in;
          for (size_t i = 0; i < maps.size(); ++i) {
            const NDArray* to = (maps.size() - i) % 2 == 1 ? &out : &work;
            maps[i](*std::exchange(from, to), *to);
          }
        };
  };
  return inverse;
}

Inverse multigrid(const std::vector<Grid>& grids, const Inverse& coarsest) {
  Inverse coarser = coarsest;
  for (auto grid = grids.rbegin(); grid != grids.rend(); ++grid) {
    Inverse inverse = solvers::outline_of(grid->matrix, "multigrid");
    expect_fit(grid->matrix, "matrix", inverse.rows, inverse.rows, coarser);
    expect_fit(grid->prolongation, "prolongation", inverse.rows, coarser.rows, coarser);
    expect_fit(grid->restriction, "restriction", coarser.rows, inverse.rows, coarser);
    Level level{*grid, {}, {}};
    if (grid->radius > 0) {
      level.diagonal = diagonal(grid->matrix);
    } else {
      level.factors = incomplete_lu(grid->matrix);
    }
    inverse.start = [level, coarser]() -> LinearMap { return Cycle(level, coarser); };
    coarser = inverse;
  }
  return coarser;
}

}  // namespace tulle::topi
