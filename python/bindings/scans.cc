// Running totals.
#include "tulle/topi/scans.h"

#include "bindings.h"

namespace tulle::python {
namespace {

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("cumsum", &topi::cumsum);
  core.def("cumprod", &topi::cumprod);
  core.def("cummin", &topi::cummin);
  core.def("cummax", &topi::cummax);
  core.def("cumsumprod", &topi::cumsumprod);
});

}  // namespace
}  // namespace tulle::python
