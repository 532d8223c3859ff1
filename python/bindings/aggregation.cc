// Products that take the largest or the smallest term.
#include "tulle/topi/aggregation.h"

#include "bindings.h"

namespace tulle::python {
namespace {

template <auto kDefine>
Tensor extreme(bool is_maximum, const Tensor& data, const Tensor& indices, const Tensor& indptr,
               const Tensor& x) {
  return kDefine(is_maximum ? topi::Extreme::kMaximum : topi::Extreme::kMinimum,
                 {data, indices, indptr, "matmul"}, x);
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("row_lengths", &topi::row_lengths);
  core.def("extreme_product", &extreme<topi::extreme_product>);
  core.def("extreme_columns", &extreme<topi::extreme_columns>);
  core.def("extreme_backward_dense",
           [](const Tensor& data, const Tensor& indices, const Tensor& indptr,
              const Tensor& columns, const Tensor& dy) {
             return topi::extreme_backward_dense({data, indices, indptr, "matmul"}, columns, dy);
           });
  core.def("extreme_backward_values", &topi::extreme_backward_values);
});

}  // namespace
}  // namespace tulle::python
