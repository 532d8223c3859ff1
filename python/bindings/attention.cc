// Operators on a pattern's entries. tulle/ops checks and converts the arguments.
#include "tulle/topi/attention.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<topi::Lines>(core, "Lines").def(py::init<Tensor, Expr, std::optional<Tensor>>());
  core.def("entry_dots", &topi::entry_dots);
  core.def("weighted_neighbours", &topi::weighted_neighbours);
  core.def("attention", [](const topi::Lines& lines, const Tensor& neighbours, const Tensor& values,
                           const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& scale,
                           const Target& target) {
    return topi::attention({lines, neighbours, values, q, k, v, scale}, target);
  });
});

}  // namespace
}  // namespace tulle::python
