// The product of two sparse matrices.
#include "tulle/topi/spgemm.h"

#include "bindings.h"
#include "gpu_streams.h"

namespace tulle::python {
namespace {

using topi::SparseMatrix;
using topi::SymbolicProduct;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  const py::call_guard<NativeWork> without_gil;
  core.def(
      "spgemm", [](const SparseMatrix& a, const SparseMatrix& b) { return topi::multiply(a, b); },
      without_gil);
  py::class_<SymbolicProduct>(core, "SymbolicProduct")
      .def(py::init([](const SparseMatrix& a, const SparseMatrix& b) {
        const NativeWork work;
        return SymbolicProduct(a, b);
      }))
      .def_property_readonly("entries",
                             [](const SymbolicProduct& self) { return self.pattern().entries(); })
      .def("multiply", &SymbolicProduct::multiply, without_gil);
});

}  // namespace
}  // namespace tulle::python
