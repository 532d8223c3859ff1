// Convolutions with dense filters.
#include "tulle/topi/convolution.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "convolution_axes.h"

namespace tulle::python {
namespace {

topi::Convolution geometry(const Axes& axes, int64_t groups) { return {axes_of(axes), groups}; }

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("convolution",
           [](const Tensor& x, const Tensor& w, const std::optional<Tensor>& bias, const Axes& axes,
              int64_t groups) { return topi::convolution(x, w, bias, geometry(axes, groups)); });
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
  core.def("convolution_backward_data",
           [](const Tensor& dy, const Tensor& w, const std::vector<int64_t>& image,
              const Axes& axes, int64_t groups) {
             Shape shape = {dy.shape().at(0)};
             shape.insert(shape.end(), image.begin(), image.end());
             return topi::convolution_backward_data(dy, w, shape, geometry(axes, groups));
           });
  core.def("convolution_backward_filter",
           [](const Tensor& x, const Tensor& dy, const std::vector<int64_t>& filter,
              const Axes& axes, int64_t groups) {
             return topi::convolution_backward_filter(x, dy, {filter.begin(), filter.end()},
                                                      geometry(axes, groups));
           });
});

}  // namespace
}  // namespace tulle::python
