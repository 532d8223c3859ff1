// Padding.
#include "tulle/topi/padding.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<topi::Ends>(core, "Ends").def(py::init<Expr, Expr>());
  py::enum_<topi::PadMode>(core, "PadMode")
      .value("constant", topi::PadMode::kConstant)
      .value("reflect", topi::PadMode::kReflect)
      .value("symmetric", topi::PadMode::kSymmetric);
  core.def("pad", &topi::pad);
});

}  // namespace
}  // namespace tulle::python
