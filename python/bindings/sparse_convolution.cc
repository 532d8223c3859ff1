// Convolutions with a sparse filter.
#include "tulle/topi/sparse_convolution.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "convolution_axes.h"

namespace tulle::python {
namespace {

using Pair = std::array<int64_t, 2>;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<topi::FilterForm>(core, "FilterForm")
      .def(py::init<int64_t, int64_t, Pair, int64_t, bool>())
      .def("count_starts", &topi::count_filter_starts)
      .def("arrange", [](const topi::FilterForm& self, const std::vector<int64_t>& rows,
                         const std::vector<int64_t>& columns) {
        const auto [sources, taps, starts] = topi::arrange_filter(self, rows, columns);
        return std::tuple(sources, taps, starts);
      });
  py::class_<topi::SparseFilter>(core, "SparseFilter")
      .def(py::init<topi::FilterForm, Tensor, Tensor, Tensor>())
      .def("forward",
           [](const topi::SparseFilter& self, const Tensor& x, const Axes& axes,
              const Target& target) {
             return topi::sparse_convolution(x, self, axes_of(axes), target);
           })
      .def("backward_data",
           [](const topi::SparseFilter& self, const Tensor& dy, const std::vector<int64_t>& size,
              const Axes& axes, const Target& target) {
             return topi::sparse_convolution_backward_data(dy, self, size, axes_of(axes), target);
           });
  core.def("sparse_conv2d", &topi::sparse_conv2d);
});

}  // namespace
}  // namespace tulle::python
