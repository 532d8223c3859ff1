// The formats that an inspector fits to a matrix.
#include "tulle/topi/layouts.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "gil.h"
#include "tulle/topi/matrix.h"

namespace tulle::python {
namespace {

using topi::Inspection;
using topi::LaidOutMatrix;
using topi::SparseMatrix;

/// The values, and then the structure.
template <typename Array>
std::vector<Array> in_order(const Array& values, std::vector<Array> structure) {
  structure.insert(structure.begin(), values);
  return structure;
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<LaidOutMatrix>(core, "LaidOutMatrix")
      .def("tensors",
           [](const LaidOutMatrix& matrix) { return in_order(matrix.values, matrix.structure); })
      .def("product",
           [](const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
              const Target& target) { return topi::product(matrix, dense, transposed, target); });

  py::class_<Inspection>(core, "Inspection")
      .def(py::init([](const SparseMatrix& matrix, const std::string& format,
                       const topi::Choices& parameters) {
        const ReleasedGil unlocked;
        return topi::inspect(matrix.pattern(), {format, parameters});
      }))
      .def("layout",
           [](const Inspection& inspection) {
             return std::pair(inspection.layout.format, inspection.layout.parameters);
           })
      .def("arrays",
           [](const Inspection& inspection, const SparseMatrix& matrix) {
             const ReleasedGil unlocked;
             return in_order(topi::arrange_values(inspection, matrix.data()), inspection.structure);
           })
      .def("declare", [](const Inspection& inspection, const SparseMatrix& matrix, const Expr& rows,
                         const Expr& columns) {
        return topi::declare(inspection, matrix.dtype(), rows, columns);
      });
});

}  // namespace
}  // namespace tulle::python
