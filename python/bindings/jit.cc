// What tulle.jit needs to know about arrays.
#include "bindings.h"
#include "tulle/base/error.h"
#include "tulle/runtime/ndarray.h"

namespace tulle::python {
namespace {

using runtime::NDArray;

NDArray flattened(const NDArray& array) {
  if (!array.is_compact()) throw ValueError("flattened: the array is not compact");
  return array.view({array.size()}, {1});
}

const Registration registration(Layer::kDriver, [](py::module_& core) {
  core.def("is_compact", &NDArray::is_compact);
  core.def("flattened", flattened);
});

}  // namespace
}  // namespace tulle::python
