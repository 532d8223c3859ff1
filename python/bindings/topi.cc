// Sparse formats, operators and their default schedules.
#include <pybind11/stl.h>

#include "bindings.h"
#include "tulle/topi/schedules.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/sparse_to_dense.h"

namespace tulle::python {
namespace {

using topi::CompressedRows;
using topi::SparseOperand;
using Bias = const std::optional<Tensor>&;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<CompressedRows>(core, "CompressedRows")
      .def(py::init<Tensor, Tensor, Tensor, const std::string&>())
      .def("block_height", &CompressedRows::block_height)
      .def("block_width", &CompressedRows::block_width)
      .def("block_rows", &CompressedRows::block_rows)
      .def("cost_before", &CompressedRows::cost_before)
      .def("entries", [](const CompressedRows& matrix, const Expr& block_row, const Expr& row) {
        const topi::RowEntries entries = matrix.entries(block_row, row);
        return std::tuple(entries.axes, entries.column, entries.value);
      });

  py::class_<SparseOperand>(core, "SparseOperand").def(py::init<CompressedRows, Expr, Expr>());

  core.def("sparse_dense", &topi::sparse_dense);
  core.def("spmm", &topi::spmm);
  core.def("csrmm", &topi::csrmm);
  core.def("csrmv", &topi::csrmv);
  core.def("dense", py::overload_cast<const Tensor&, const SparseOperand&, Bias, const Target&>(
                        &topi::dense));
  core.def("dense", py::overload_cast<const SparseOperand&, const Tensor&, Bias, const Target&>(
                        &topi::dense));
  core.def("sparse_add", &topi::sparse_add);
  core.def("sparse_to_dense", &topi::sparse_to_dense);
  core.def("sparse_transpose", [](const CompressedRows& matrix, const std::optional<Expr>& columns,
                                  const Target& target) {
    return topi::sparse_transpose(matrix, columns.value_or(Expr()), target);
  });
  core.def("cusparse_matmul", [](const Tensor& dense, const CompressedRows& sparse) {
    Target target;
    target.kind = Target::Kind::kCuda;
    target.libs = {"cusparse"};
    return topi::sparse_dense(dense, sparse, false, target);
  });
  core.def("default_schedule", &topi::default_schedule, py::arg("outputs"), py::arg("target"),
           py::arg("choices") = topi::Choices());
});

}  // namespace
}  // namespace tulle::python
