// Recurrent layers.
#include "tulle/topi/recurrent.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

using topi::LstmOperands;
using topi::SparseWeight;
using Optional = std::optional<Tensor>;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<SparseWeight>(core, "SparseWeight")
      .def(py::init<Shape, decltype(SparseWeight::product), decltype(SparseWeight::csr),
                    decltype(SparseWeight::coordinates)>());
  py::class_<LstmOperands>(core, "LstmOperands")
      .def(py::init<Tensor, topi::Weight, topi::Weight, Optional, Optional, Optional, bool>());
  core.def("lstm", [](const LstmOperands& operands) {
    const auto [y, h, c] = topi::lstm(operands);
    return std::vector{y, h, c};
  });
  core.def("lstm_backward", [](const LstmOperands& operands, const Optional& dy, const Optional& dh,
                               const Optional& dc) {
    const auto [x, w_ih, w_hh, bias, h, c] = topi::lstm_backward(operands, {dy, dh, dc});
    return std::vector{x, w_ih, w_hh, bias, h, c};
  });
});

}  // namespace
}  // namespace tulle::python
