// The element-wise algebra of matrices, and their arrays in other formats.
#include "tulle/topi/algebra.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "convert.h"
#include "gil.h"
#include "tulle/topi/conversions.h"

namespace tulle::python {
namespace {

using topi::SparseMatrix;
using Arrays = std::tuple<runtime::NDArray, runtime::NDArray, runtime::NDArray>;

const py::call_guard<ReleasedGil> without_gil;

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
  bind_conversions(core);
});

}  // namespace
}  // namespace tulle::python
