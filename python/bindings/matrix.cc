// The native part of tulle.SparseMatrix.
#include "tulle/topi/matrix.h"

#include <pybind11/stl.h>

#include <cstring>

#include "call_arguments.h"
#include "convert.h"
#include "errors.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/promotion.h"

namespace tulle::python {
namespace {

using runtime::NDArray;
using runtime::Shape;
using runtime::Value;
using topi::MatrixOptions;
using topi::Side;
using topi::SparseMatrix;

const py::call_guard<NativeWork> without_gil;

Side side_of(bool on_right) { return on_right ? Side::kRight : Side::kLeft; }

/// Python's (extended, schedule).
using Options = std::pair<bool, std::string>;
topi::ProductOptions parsed(const Options& options) { return {options.first, options.second}; }

/// A compact array for the calls that read no element. It points into `shape`.
DLTensor outline(Shape& shape, DataType dtype, runtime::Device device) {
  DLTensor tensor = {};
  tensor.data = &shape;  // Any aligned address serves, but a null one is refused.
  tensor.device = runtime::to_dl_device(device);
  tensor.ndim = static_cast<int>(shape.size());
  tensor.dtype = runtime::to_dl_type(dtype);
  tensor.shape = shape.data();
  return tensor;
}

DataType numpy_result_type(const SparseMatrix& matrix, DataType dense) {
  return topi::widened_product_type(matrix.result_type(dense), matrix.dtype(), dense);
}

/// `arguments` are the dense operand, the output, alpha and beta.
void multiply(const SparseMatrix& matrix, bool on_right, const py::tuple& arguments,
              const Options& options) {
  constexpr std::array kNames = {"the dense operand", "out", "alpha", "beta"};
  if (arguments.size() != kNames.size()) throw TypeError("matmul: expected four arguments");
  const CallArguments converted(arguments, [&](int i) { return concat("matmul: ", kNames.at(i)); });
  converted.pass_to([&](const Value* values, int) {
    matrix.matmul(side_of(on_right), values[0], values[1], values[2], values[3], parsed(options));
  });
}

py::object numpy_result(const SparseMatrix& matrix, bool on_right, py::handle operand) {
  const NDArray dense =
      with_context([] { return "matmul: the dense operand"; }, [&] { return array_like(operand); });
  return empty_numpy(matrix.result_shape(side_of(on_right), dense.tensor()),
                     numpy_result_type(matrix, dense.dtype()));
}

/// None unless the operand is a tensor that `multiply` takes as it is.
py::object tensor_result(const SparseMatrix& matrix, bool on_right, py::handle operand) {
  const std::optional<DLTensor> dense = TensorReader().describe(operand);
  const std::optional<DataType> dtype = dense ? runtime::from_dl_type(dense->dtype) : std::nullopt;
  if (!dense || !dtype || runtime::device_of(*dense) != matrix.device()) return py::none();
  const Shape shape = matrix.result_shape(side_of(on_right), *dense);
  if (requires_gradient(operand)) return py::none();
  return new_tensor(operand, shape, matrix.result_type(*dtype));
}

/// Gives (text, format, parameters, choices, reason, ir).
py::tuple explain(const SparseMatrix& matrix, bool on_right, const DLTensor& dense,
                  const std::string& result, const Options& options) {
  topi::Explanation found;
  {
    const NativeWork work;
    found = matrix.explain(side_of(on_right), dense, DataType::parse(result), parsed(options));
  }
  return py::make_tuple(found.text(), found.layout.format, found.layout.parameters, found.choices,
                        found.reason, found.ir);
}

py::bytes to_bytes(const NDArray& compact) {
  return {compact.data<const char>(),
          static_cast<size_t>(compact.size()) * compact.dtype().bytes()};
}

NDArray from_bytes(std::string_view bytes, const std::string& type) {
  const DataType dtype = DataType::parse(type);
  if (bytes.size() % dtype.bytes() != 0) {
    throw ValueError("an array of ", dtype, " cannot have ", bytes.size(), " bytes");
  }
  NDArray array = NDArray::empty({static_cast<int64_t>(bytes.size() / dtype.bytes())}, dtype);
  if (!bytes.empty()) std::memcpy(array.data(), bytes.data(), bytes.size());
  return array;
}

void bind_construction(py::module_& core, py::class_<SparseMatrix>& matrix) {
  py::class_<MatrixOptions>(core, "MatrixOptions")
      .def(py::init([](const std::optional<std::string>& dtype, const std::string& target,
                       int device_id, bool prepare, bool is_pattern) {
        MatrixOptions options{{}, target, device_id, prepare, is_pattern};
        if (dtype) options.dtype = DataType::parse(*dtype);
        return options;
      }));
  core.def("array_from_bytes", from_bytes);
  matrix.def_static("from_csr", SparseMatrix::from_csr, without_gil)
      .def_static("from_csc", SparseMatrix::from_csc, without_gil)
      .def_static("from_coo", SparseMatrix::from_coo, without_gil)
      .def_static("from_dense", SparseMatrix::from_dense, without_gil)
      .def("transposed", &SparseMatrix::transposed)
      .def("with_values", &SparseMatrix::with_values, without_gil)
      .def("without_zeros", &SparseMatrix::without_zeros, without_gil)
      .def("to", &SparseMatrix::to, without_gil)
      .def(
          "astype",
          [](const SparseMatrix& self, const std::string& dtype) {
            return self.astype(DataType::parse(dtype));
          },
          without_gil);
}

/// Gives (data, indices, indptr), which a transpose first has to make.
std::array<NDArray, 3> csr_arrays(const SparseMatrix& matrix) {
  const NativeWork work;
  return {matrix.data(), matrix.pattern().indices, matrix.pattern().indptr};
}

/// Gives (indices, indptr), and leaves values that are on a GPU there.
std::array<NDArray, 2> index_arrays(const SparseMatrix& matrix) {
  const NativeWork work;
  return {matrix.pattern().indices, matrix.pattern().indptr};
}

void bind_contents(py::class_<SparseMatrix>& matrix) {
  matrix.def_property_readonly("rows", &SparseMatrix::rows)
      .def_property_readonly("columns", &SparseMatrix::columns)
      .def_property_readonly("entries", &SparseMatrix::entries)
      .def_property_readonly("dtype", [](const SparseMatrix& self) { return self.dtype().name(); })
      .def_property_readonly("target", &SparseMatrix::target)
      .def_property_readonly("device", &SparseMatrix::device)
      .def_property_readonly("prepares", &SparseMatrix::prepares)
      .def_property_readonly("is_pattern", &SparseMatrix::is_pattern)
      .def("shares_pattern", &SparseMatrix::shares_pattern)
      .def("csr_arrays", csr_arrays)
      .def("index_arrays", index_arrays)
      .def(
          "placed_data", [](const SparseMatrix& self) { return self.placed_data(); }, without_gil)
      .def("csr_bytes",
           [](const SparseMatrix& self) {
             const auto [data, indices, indptr] = csr_arrays(self);
             return py::make_tuple(to_bytes(data), to_bytes(indices), to_bytes(indptr));
           })
      .def("diagonal", &SparseMatrix::diagonal, without_gil)
      .def("to_dense", &SparseMatrix::to_dense, without_gil)
      .def(
          "memory",
          [](const SparseMatrix& self) {
            std::vector<std::pair<std::string, int64_t>> layouts;
            for (const auto& held : self.memory())
              layouts.emplace_back(held.layout.format, held.bytes);
            return layouts;
          },
          without_gil);
}

void bind_products(py::class_<SparseMatrix>& matrix) {
  matrix.def("multiply", multiply)
      .def("numpy_result", numpy_result)
      .def("tensor_result", tensor_result)
      .def("result_type",
           [](const SparseMatrix& self, const std::string& dense, bool as_numpy) {
             const DataType dtype = DataType::parse(dense);
             return (as_numpy ? numpy_result_type(self, dtype) : self.result_type(dtype)).name();
           })
      .def("result_shape",
           [](const SparseMatrix& self, bool on_right, Shape shape) {
             return self.result_shape(side_of(on_right),
                                      outline(shape, self.dtype(), self.device()));
           })
      .def("explain",
           [](const SparseMatrix& self, bool on_right, const NDArray& dense,
              const std::string& result, const Options& options) {
             return explain(self, on_right, dense.tensor(), result, options);
           })
      .def("explain_compact",
           [](const SparseMatrix& self, bool on_right, Shape shape, const std::string& dense,
              const std::string& result, const Options& options) {
             return explain(self, on_right, outline(shape, DataType::parse(dense), self.device()),
                            result, options);
           })
      .def(
          "compile",
          [](const SparseMatrix& self, const std::string& dense, bool transposed, int64_t width,
             const std::string& name) {
            using Form = SparseMatrix::Form;
            const Form form = transposed   ? Form::kLinear
                              : width == 1 ? Form::kVector
                                           : Form::kMatrix;
            return self.compile(form, DataType::parse(dense), name, width);
          },
          without_gil);
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<SparseMatrix> matrix(core, "Matrix", made_by_tulle());
  bind_construction(core, matrix);
  bind_contents(matrix);
  bind_products(matrix);
  core.def("check_product_output", [](const NDArray& out, const NDArray& dense) {
    runtime::check_output(out, "matmul: out", dense.tensor(), "the dense operand");
  });
});

}  // namespace
}  // namespace tulle::python
