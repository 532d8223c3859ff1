// Softmax. tulle/topi/nn and tulle/ops check and convert the arguments.
#include "tulle/topi/softmax.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

using topi::SoftmaxAlgorithm;
using Optional = const std::optional<Tensor>&;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<topi::Softmax>(core, "Softmax")
      .def(py::init([](const std::vector<int>& axes, const std::string& algorithm, Optional alpha,
                       Optional beta, Optional previous) {
        const SoftmaxAlgorithm chosen = algorithm == "fast"  ? SoftmaxAlgorithm::kFast
                                        : algorithm == "log" ? SoftmaxAlgorithm::kLog
                                                             : SoftmaxAlgorithm::kAccurate;
        return topi::Softmax{axes, chosen, alpha, beta, previous, std::nullopt};
      }))
      .def("over_lines", [](topi::Softmax options, const topi::Lines& lines, const Tensor& owners) {
        options.entries = {lines, owners};
        return options;
      });
  core.def("softmax", &topi::softmax);
  core.def("softmax_gradient", &topi::softmax_gradient);
});

}  // namespace
}  // namespace tulle::python
