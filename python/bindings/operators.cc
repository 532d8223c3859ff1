// The dense operators. tulle/topi checks and converts the arguments.
#include <pybind11/stl.h>

#include "bindings.h"
#include "tulle/topi/dense.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/reductions.h"
#include "tulle/topi/transform.h"

namespace tulle::python {
namespace {

using topi::Over;

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("elementwise", &topi::elementwise);
  core.def("elementwise_value", &topi::elementwise_value);
  core.def("cast_elements", [](const Tensor& x, const std::string& dtype) {
    return topi::cast_elements(x, DataType::parse(dtype));
  });
  core.def("prelu", &topi::prelu);

  py::class_<Over>(core, "Over").def(py::init<std::optional<std::vector<int>>, bool>());
  core.def("sum_over", &topi::reduce_sum);
  core.def("prod_over", &topi::reduce_prod);
  core.def("min_over", &topi::reduce_min);
  core.def("max_over", &topi::reduce_max);
  core.def("all_over", &topi::reduce_all);
  core.def("any_over", &topi::reduce_any);
  core.def("mean_over", &topi::mean);
  core.def("variance_over", &topi::variance);
  core.def("argmin_over", [](const Tensor& x, const Over& over, const std::string& dtype) {
    return topi::argmin(x, over, DataType::parse(dtype));
  });
  core.def("argmax_over", [](const Tensor& x, const Over& over, const std::string& dtype) {
    return topi::argmax(x, over, DataType::parse(dtype));
  });

  py::class_<topi::Slice>(core, "Slice")
      .def(py::init<std::optional<Expr>, std::optional<Expr>, int64_t>());
  core.def("broadcast_to", &topi::broadcast_to);
  core.def("transpose", &topi::transpose);
  core.def("reshape", &topi::reshape);
  core.def("expand_dims", &topi::expand_dims);
  core.def("squeeze", &topi::squeeze);
  core.def("concatenate", &topi::concatenate);
  core.def("strided_slice", &topi::strided_slice);
  core.def("take", &topi::take);

  core.def("matmul", &topi::matmul);
  core.def("dense_layer",
           [](const Tensor& data, const Tensor& weight, const std::optional<Tensor>& bias,
              const std::optional<std::string>& dtype) {
             return topi::dense(data, weight, bias,
                                dtype ? std::optional(DataType::parse(*dtype)) : std::nullopt);
           });
});

}  // namespace
}  // namespace tulle::python
