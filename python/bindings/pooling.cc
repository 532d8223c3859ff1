// Pooling. tulle/topi/nn checks and converts the arguments.
#include "tulle/topi/pooling.h"

#include <pybind11/stl.h>

#include "bindings.h"

namespace tulle::python {
namespace {

using topi::Pooling;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<Pooling>(core, "Pooling")
      .def(py::init([](const std::string& name, bool is_max, int height_axis, Pooling::Pair size) {
        Pooling pooling{is_max, height_axis};
        pooling.output_size = size;
        pooling.name = name;
        return pooling;
      }))
      .def(py::init([](const std::string& name, bool is_max, int height_axis,
                       const std::array<Pooling::Pair, 4>& pairs, const std::string& overhang,
                       bool counts_padding) {
        const auto [kernel, stride, before, after] = pairs;
        const topi::Overhang last = overhang == "cut"      ? topi::Overhang::kCut
                                    : overhang == "padded" ? topi::Overhang::kPadded
                                                           : topi::Overhang::kDropped;
        return Pooling{is_max, height_axis, kernel,         stride, before,
                       after,  last,        counts_padding, {},     name};
      }));
  core.def("pool", &topi::pool);
  core.def("pool_gradient", &topi::pool_gradient);
});

}  // namespace
}  // namespace tulle::python
