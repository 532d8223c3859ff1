// What tulle.jit needs to know about arrays and kernels.
#include <pybind11/stl.h>

#include "bindings.h"
#include "tulle/base/error.h"
#include "tulle/driver/build.h"
#include "tulle/runtime/ndarray.h"

namespace tulle::python {
namespace {

using runtime::NDArray;

NDArray flattened(const NDArray& array) {
  if (!array.is_compact()) throw ValueError("flattened: the array is not compact");
  return array.view({array.size()}, {1});
}

py::list kernel_traffic(const LoweredFunction& function) {
  py::list kernels;
  for (const KernelTraffic& kernel : function.kernels())
    kernels.append(py::make_tuple(kernel.name, kernel.reads, kernel.stores));
  return kernels;
}

const Registration registration(Layer::kDriver, [](py::module_& core) {
  core.def("is_compact", &NDArray::is_compact);
  core.def("flattened", flattened);
  core.def("kernel_traffic", kernel_traffic);
});

}  // namespace
}  // namespace tulle::python
