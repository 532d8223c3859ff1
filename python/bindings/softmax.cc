// Softmax. tulle/topi/nn checks and converts the arguments.
#include "tulle/topi/softmax.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("softmax", [](const Tensor& x, const std::vector<int>& axes, bool is_log) {
    using Algorithm = topi::SoftmaxAlgorithm;
    return topi::softmax(x, {axes, is_log ? Algorithm::kLog : Algorithm::kAccurate});
  });
});

}  // namespace
}  // namespace tulle::python
