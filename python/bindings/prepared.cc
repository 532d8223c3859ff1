// A matrix's product as a part of a larger definition.
#include "tulle/topi/prepared.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "gil.h"

namespace tulle::python {
namespace {

using topi::PreparedProduct;

PreparedProduct prepare(const topi::SparseMatrix& matrix, bool on_right,
                        const runtime::Shape& dense_shape, const std::string& dense_type,
                        const std::string& result_type, bool transposed, bool takes_values,
                        bool may_tune, bool extended, const std::string& schedule) {
  const ReleasedGil released;
  return {matrix,
          {on_right ? topi::Side::kRight : topi::Side::kLeft,
           dense_shape,
           DataType::parse(dense_type),
           DataType::parse(result_type),
           transposed,
           takes_values,
           may_tune,
           {extended, schedule}}};
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  const py::call_guard<ReleasedGil> without_gil;
  py::class_<PreparedProduct>(core, "PreparedProduct")
      .def(py::init(&prepare))
      .def("recipe", &PreparedProduct::recipe)
      .def("is_current", &PreparedProduct::is_current)
      .def("define",
           [](const PreparedProduct& self, const Tensor& dense, const std::optional<Tensor>& values,
              const Expr& rows, const std::optional<Expr>& alpha) {
             const auto [result, arguments] =
                 self.define(dense, values, rows, {alpha.value_or(Expr())});
             return std::pair(result, arguments);
           })
      .def("operands", &PreparedProduct::operands, without_gil)
      .def("constants", &PreparedProduct::constants, without_gil);
});

}  // namespace
}  // namespace tulle::python
