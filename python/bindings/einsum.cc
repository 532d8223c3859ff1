// Sparse tensors, semirings and index notation.
#include "tulle/topi/einsum.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "gpu_streams.h"
#include "recorder.h"

namespace tulle::python {
namespace {

using runtime::NDArray;
using topi::Semiring;
using topi::SparseTensor;

/// A tensor or None, a traced value or None, and whether it has parallel terms.
using Parts = std::tuple<std::optional<SparseTensor>, py::object, bool>;
/// The semiring, the output by its number, the complement, and top_k.
using Options = std::tuple<Semiring, int, bool, std::optional<int64_t>>;

graph::Indexed indexed(const Parts& parts) {
  const auto& [tensor, values, has_parallel_terms] = parts;
  return {tensor, values.is_none() ? std::nullopt : std::optional(value_of(values)),
          has_parallel_terms};
}

/// Gives the text of `explain`, or else the result's tensor and values, each of which may be None.
py::object einsum(py::handle trace, const std::string& subscripts,
                  const std::vector<Parts>& operands, const std::optional<Parts>& mask,
                  const Options& options, py::handle evaluate, bool needs_gradients,
                  bool explains) {
  const auto& [semiring, output, complement, top_k] = options;
  graph::Expression expression{
      subscripts,
      {},
      {semiring, static_cast<topi::EinsumOptions::Output>(output), complement, top_k}};
  for (const Parts& operand : operands) expression.operands.push_back(indexed(operand));
  if (mask) expression.mask = indexed(*mask);
  expression.needs_gradients = needs_gradients;
  if (!evaluate.is_none()) {
    expression.evaluate = [=](const graph::Value& value) {
      const AcquiredGil gil;
      return evaluate(wrapped(trace, value)).cast<NDArray>();
    };
  }
  if (explains) return py::str(graph::explain(expression));
  Recording& recording = recording_of(trace);
  const graph::Indexed result = [&] {
    const NativeWork work;
    return graph::einsum(recording, expression);
  }();
  return py::make_tuple(result.tensor, result.values ? wrapped(trace, *result.values) : py::none());
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  const py::call_guard<NativeWork> without_gil;
  py::class_<Semiring>(core, "Semiring")
      .def(py::init<std::string>())
      .def(py::init<Semiring::Reduce, Semiring::Combine>());
  py::class_<SparseTensor>(core, "SparseTensor")
      .def_static(
          "of_matrix", [](const topi::SparseMatrix& matrix) { return SparseTensor(matrix); },
          without_gil)
      .def_static("from_coo",
                  [](const std::optional<runtime::Shape>& shape, const std::optional<NDArray>& data,
                     const std::vector<NDArray>& coordinates, const topi::MatrixOptions& options,
                     const std::vector<int>& order, const std::vector<bool>& are_dense) {
                    const NativeWork work;
                    return SparseTensor::from_coo(shape, data, coordinates, options,
                                                  {order, are_dense});
                  })
      .def_property_readonly("shape", &SparseTensor::shape)
      .def_property_readonly("order", &SparseTensor::order)
      .def_property_readonly("are_dense",
                             [](const SparseTensor& self) { return self.layout().are_dense; })
      .def_property_readonly("entries", &SparseTensor::entries)
      .def("transposed",
           [](const SparseTensor& self) {
             return SparseTensor(self.contents(), {self.order().rbegin(), self.order().rend()});
           })
      .def("last_level", [](const SparseTensor& self) { return self.last_level(); })
      .def("coordinates", &SparseTensor::coordinates, without_gil)
      .def("with_last_level", &SparseTensor::with_last_level);
  core.def("einsum", einsum);
});

}  // namespace
}  // namespace tulle::python
