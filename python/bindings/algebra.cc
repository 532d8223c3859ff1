// The element-wise algebra of matrices, and their arrays in other formats.
#include "tulle/topi/algebra.h"

#include <pybind11/stl.h>

#include "array_interop.h"
#include "bindings.h"
#include "convert.h"
#include "gpu_streams.h"
#include "tulle/topi/borrowed.h"
#include "tulle/topi/conversions.h"
#include "tulle/topi/selection.h"

namespace tulle::python {
namespace {

using topi::SparseMatrix;
using Arrays = std::tuple<runtime::NDArray, runtime::NDArray, runtime::NDArray>;

const py::call_guard<NativeWork> without_gil;

topi::Join join_of(bool intersects) {
  return intersects ? topi::Join::kIntersection : topi::Join::kUnion;
}

/// PyTorch writes through any view, whatever its flags say. So none reaches a matrix's own memory.
runtime::NDArray unshared(const runtime::NDArray& array) {
  if (array.access() != runtime::Access::kReadOnly) return array;
  const auto copy = std::make_shared<runtime::NDArray>(array.copy(array.device()));
  return runtime::NDArray::borrow(copy->tensor(), copy, runtime::Access::kReadOnly);
}

template <typename Format>
Arrays listed(const Format& format) {
  const auto& [data, first, second] = format;
  return {unshared(data), unshared(first), unshared(second)};
}

void bind_algebra(py::module_& core) {
  core.def(
      "matrix_combine",
      [](const std::string& name, const SparseMatrix& a, const SparseMatrix& b, bool intersects,
         const std::string& dtype) {
        return topi::combine(name, a, b, join_of(intersects), DataType::parse(dtype));
      },
      without_gil);
  core.def("matrix_diagonal", &topi::diagonal, without_gil);
}

/// Of an array, or of (start, count, step).
topi::Selector selector_of(const py::object& given) {
  if (!py::isinstance<py::tuple>(given)) return given.cast<runtime::NDArray>();
  const auto [start, count, step] = given.cast<std::tuple<int64_t, int64_t, int64_t>>();
  return topi::Positions{start, count, step};
}

template <auto kSelect>
auto selected(const SparseMatrix& a, const py::object& rows, const py::object& columns) {
  const std::pair both(selector_of(rows), selector_of(columns));
  const NativeWork work;
  return kSelect(a, both.first, both.second);
}

void bind_selections(py::module_& core) {
  core.def("submatrix", selected<topi::submatrix>);
  core.def("matrix_elements", selected<topi::elements_at>);
  core.def("matrix_band", topi::band, without_gil);
  core.def("concatenate_matrices",
           static_cast<SparseMatrix (*)(const std::vector<SparseMatrix>&, int)>(topi::concatenate),
           without_gil);
  core.def("multiply_borrowed", [](py::handle data, py::handle indices, py::handle indptr,
                                   bool by_columns, py::handle dense, py::handle out) {
    const topi::BorrowedMatrix matrix{array_like(data), array_like(indices), array_like(indptr),
                                      by_columns};
    const std::pair operands(array_like(dense), array_like(out));
    const NativeWork work;
    topi::multiply(matrix, operands.first, operands.second);
  });
}

void bind_conversions(py::module_& core) {
  core.def(
      "matrix_to_csr", [](const SparseMatrix& a) { return listed(topi::to_csr(a)); }, without_gil);
  core.def(
      "matrix_to_coo", [](const SparseMatrix& a) { return listed(topi::to_coo(a)); }, without_gil);
  core.def(
      "matrix_to_bsr",
      [](const SparseMatrix& a, int64_t height, int64_t width) {
        return listed(topi::to_bsr(a, height, width));
      },
      without_gil);
  core.def("unshared", unshared, without_gil);
  core.def("matrix_to_dense", &topi::to_dense, without_gil);
  core.def("matrix_from_bsr", &topi::from_bsr, without_gil);
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  bind_algebra(core);
  bind_selections(core);
  bind_conversions(core);
});

}  // namespace
}  // namespace tulle::python
