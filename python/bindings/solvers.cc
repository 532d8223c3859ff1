// The native part of the solvers and preconditioners of tulle.linalg.
#include "tulle/topi/solvers.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "convert.h"
#include "gpu_streams.h"
#include "tulle/runtime/operands.h"
#include "tulle/sparse/convert.h"

namespace tulle::python {
namespace {

using runtime::NDArray;
using topi::LinearSystem;
using topi::Preconditioner;
using topi::SolverOptions;

/// Calls `function`, which must outlive it, with the GIL. Empty for None.
template <typename... Arguments>
std::function<void(Arguments...)> with_gil(py::handle function) {
  if (function.is_none()) return {};
  return [function](Arguments... arguments) {
    const AcquiredGil acquired;
    or_wait_for_exit([&] { function(py::cast(arguments, py::return_value_policy::copy)...); });
  };
}

topi::LinearMap to_map(py::handle function) {
  return with_gil<const NDArray&, const NDArray&>(function);
}

/// `hooks` are multiply(in, out), subtract_product(in, out) and all_reduce(sums) -> sums or None.
LinearSystem to_system(const topi::SparseMatrix& block, const py::tuple& hooks) {
  LinearSystem system{block, to_map(hooks[0]), to_map(hooks[1]), {}};
  if (hooks[2].is_none()) return system;
  system.all_reduce = [function = py::handle(hooks[2])](double* sums, int count) {
    const AcquiredGil acquired;
    const py::object answer = or_wait_for_exit([&] { return function(py::array(count, sums)); });
    const auto totals = answer.cast<std::vector<double>>();
    if (totals.size() != static_cast<size_t>(count)) {
      throw ValueError("all_reduce must return ", count, " sums, but returned ", totals.size());
    }
    std::copy(totals.begin(), totals.end(), sums);
  };
  return system;
}

/// `preconditioner` is None, "jacobi", "block_jacobi", an Inverse or a function (in, out).
void set_functions(SolverOptions& options, py::handle preconditioner, py::handle callback,
                   py::handle on_progress) {
  if (py::isinstance<py::str>(preconditioner)) {
    const bool is_plain = preconditioner.cast<std::string>() == "jacobi";
    options.preconditioner = is_plain ? Preconditioner::kJacobi : Preconditioner::kBlockJacobi;
  } else if (py::isinstance<topi::Inverse>(preconditioner)) {
    options.preconditioner = preconditioner.cast<topi::Inverse>();
  } else if (!preconditioner.is_none()) {
    options.preconditioner = to_map(preconditioner);
  }
  options.callback = with_gil<const NDArray&>(callback);
  options.on_progress = [show = with_gil<double, int64_t, double>(on_progress)](auto... figures) {
    const AcquiredGil acquired;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (show) show(figures...);
  };
}

/// Gives (x, converged, iterations, residual, history, reason). With `hooks`, the matrix is a
/// system's diagonal block.
py::tuple solve(const std::string& method, const topi::SparseMatrix& matrix, const NDArray& b,
                SolverOptions options, py::handle preconditioner, py::handle callback,
                py::handle on_progress, const std::optional<py::tuple>& hooks) {
  set_functions(options, preconditioner, callback, on_progress);
  const auto run = [&](const auto& system) {
    const NativeWork work;
    if (method == "gmres") return topi::gmres(system, b, options);
    if (method == "minres") return topi::minres(system, b, options);
    return method == "cg" ? topi::cg(system, b, options) : topi::bicgstab(system, b, options);
  };
  const topi::SolverResult result = hooks ? run(to_system(matrix, *hooks)) : run(matrix);
  const py::array history(static_cast<py::ssize_t>(result.history.size()), result.history.data());
  return py::make_tuple(result.x, result.converged, result.iterations, result.residual, history,
                        result.reason);
}

void bind_inverses(py::module_& core) {
  using topi::Inverse;
  using topi::SparseMatrix;
  using Grid = std::tuple<SparseMatrix, SparseMatrix, SparseMatrix, double>;
  const py::call_guard<NativeWork> without_gil;
  py::class_<Inverse>(core, "Inverse", made_by_tulle())
      .def(
          "apply",
          [](const Inverse& self, const NDArray& in) {
            NDArray out = NDArray::empty(in.shape(), self.dtype, self.device);
            const NDArray typed =
                in.dtype() == self.dtype ? in : sparse::convert_values(in, self.dtype);
            const bool is_placed =
                typed.device() == self.device && runtime::is_plain(typed.tensor());
            self.start()(is_placed ? typed : typed.copy(self.device), out);
            return out;
          },
          without_gil);
  core.def(
      "triangular_inverse",
      [](const SparseMatrix& a, bool is_lower, bool is_unit) {
        return topi::triangular_inverse(a, {is_lower, is_unit});
      },
      without_gil);
  core.def("incomplete_lu", topi::incomplete_lu, without_gil);
  core.def("incomplete_cholesky", topi::incomplete_cholesky, without_gil);
  core.def("multiplying", topi::multiplying);
  core.def("chained", topi::chained);
  core.def(
      "multigrid",
      [](const std::vector<Grid>& levels, const Inverse& coarsest) {
        std::vector<topi::Grid> grids;
        grids.reserve(levels.size());
        for (const auto& [matrix, prolongation, restriction, radius] : levels)
          grids.push_back({matrix, prolongation, restriction, radius});
        return topi::multigrid(grids, coarsest);
      },
      without_gil);
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<SolverOptions>(core, "SolverOptions")
      .def(py::init([](const std::optional<NDArray>& x0, double rtol, double atol,
                       std::optional<int64_t> max_iterations, int64_t block_size, bool extended,
                       int64_t restart, std::optional<int64_t> patience) {
        return SolverOptions{x0,       rtol, atol, max_iterations, {},      block_size,
                             extended, {},   {},   restart,        patience};
      }));
  core.def("solve", solve);
  core.def("solver_type", [](const std::string& matrix, const std::string& b) {
    return topi::solver_type(DataType::parse(matrix), DataType::parse(b)).name();
  });
  bind_inverses(core);
});

}  // namespace
}  // namespace tulle::python
