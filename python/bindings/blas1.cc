// The level 1 routines on arrays.
#include "tulle/topi/blas1.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "call_arguments.h"
#include "tulle/base/error.h"

namespace tulle::python {
namespace {

/// `arguments` are the operands and then the output, and `roles` their names.
void run(const std::string& name, const py::tuple& roles, const py::tuple& arguments) {
  if (arguments.empty() || roles.size() != arguments.size())
    throw TypeError(name, ": expected an output, and a name for each argument");
  const CallArguments converted(
      arguments, [&](int i) { return concat(name, ": ", roles[i].cast<std::string>()); });
  converted.pass_to([&](const runtime::Value* values, int count) {
    topi::blas1::run(name, {values, values + count - 1}, values[count - 1]);
  });
}

const Registration registration(Layer::kTopi,
                                [](py::module_& core) { core.def("run_level1", &run); });

}  // namespace
}  // namespace tulle::python
