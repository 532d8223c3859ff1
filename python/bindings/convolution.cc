// Convolutions.
#include "tulle/topi/convolution.h"

#include <pybind11/stl.h>

#include <array>

#include "bindings.h"
#include "tulle/topi/sparse_convolution.h"

namespace tulle::python {
namespace {

/// Stride, the padding before and after, and dilation.
using Axes = std::vector<std::array<int64_t, 4>>;

topi::Convolution geometry(const Axes& axes, int64_t groups) {
  topi::Convolution result{{}, groups};
  for (const auto& [stride, before, after, dilation] : axes)
    result.axes.push_back({stride, before, after, dilation});
  return result;
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("convolution",
           [](const Tensor& x, const Tensor& w, const std::optional<Tensor>& bias, const Axes& axes,
              int64_t groups) { return topi::convolution(x, w, bias, geometry(axes, groups)); });
  core.def("sparse_conv2d", &topi::sparse_conv2d);
  core.def("convolution_shape",
           [](const std::string& caller, const std::vector<int64_t>& input,
              const std::vector<int64_t>& filter, const Axes& axes, int64_t groups) {
             std::vector<int64_t> lengths;
             for (const Expr& length :
                  topi::convolution_shape(caller, {input.begin(), input.end()},
                                          {filter.begin(), filter.end()}, geometry(axes, groups))) {
               lengths.push_back(constant_value(length).value_or(0));
             }
             return lengths;
           });
});

}  // namespace
}  // namespace tulle::python
