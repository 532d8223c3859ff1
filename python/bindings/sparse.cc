// Matrix files, as NumPy arrays that own the reader's memory.
#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "bindings.h"
#include "gpu_streams.h"
#include "tulle/sparse/files.h"

namespace tulle::python {
namespace {

// In the order of their enumerations.
constexpr std::array kFormats = {"Matrix Market", "DLMC smtx", "edge list", "METIS graph"};
constexpr std::array kFields = {"real", "integer", "pattern", "complex"};
constexpr std::array kSymmetries = {"general", "symmetric", "skew-symmetric", "hermitian"};

template <typename Element>
py::array to_numpy(std::vector<Element> elements) {
  using Vector = std::vector<Element>;
  auto storage = std::make_unique<Vector>(std::move(elements));
  const py::capsule owner(storage.get(), [](void* vector) { delete static_cast<Vector*>(vector); });
  const Vector* const owned = storage.release();
  return py::array_t<Element>(static_cast<py::ssize_t>(owned->size()), owned->data(), owner);
}

/// Reads the file at `name`, or else what `read(count)` gives. The result is
/// (shape, data, indices, indptr, format, field, symmetry).
py::tuple read_matrix_text(const std::string& name, const py::object& read,
                           const std::string& reals, std::vector<int> columns,
                           int64_t max_unpacked_bytes) {
  using Reals = sparse::ReadOptions::Reals;
  sparse::ReadOptions options{Reals::kUnstated, std::move(columns), max_unpacked_bytes};
  if (reals == "float64") options.reals = Reals::kFloat64;
  if (reals == "float32") options.reals = Reals::kFloat32;
  if (reals == "int64") options.reals = Reals::kInt64;
  const auto read_bytes = [&](char* destination, size_t wanted) {
    const AcquiredGil locked;
    const py::bytes bytes = read(wanted);
    return std::string_view(bytes).copy(destination, wanted);
  };
  sparse::MatrixFile file;
  {
    const bool is_path = read.is_none();
    const NativeWork work;
    file = is_path ? sparse::read_matrix(name, options)
                   : sparse::read_matrix(name, read_bytes, options);
  }
  const auto to_tuple = [&](auto& csr) -> py::tuple {
    return py::make_tuple(py::make_tuple(csr.rows, csr.columns), to_numpy(std::move(csr.data)),
                          to_numpy(std::move(csr.indices)), to_numpy(std::move(csr.indptr)),
                          kFormats.at(static_cast<size_t>(file.format)),
                          kFields.at(static_cast<size_t>(file.field)),
                          kSymmetries.at(static_cast<size_t>(file.symmetry)));
  };
  return std::visit(to_tuple, file.matrix);
}

template <typename Element>
using Compact = py::array_t<Element, py::array::c_style>;

template <typename Value>
py::bytes matrix_market_lines(const Compact<int64_t>& rows, const Compact<int64_t>& columns,
                              const std::optional<Compact<Value>>& values) {
  if (columns.size() != rows.size() || (values && values->size() != rows.size())) {
    throw py::value_error("rows, columns and values differ in length");
  }
  return sparse::matrix_market_lines(rows.data(), columns.data(), values ? values->data() : nullptr,
                                     rows.size());
}

const Registration registration(Layer::kSparse, [](py::module_& core) {
  core.def("read_matrix_text", &read_matrix_text, py::arg("name"), py::arg("read"),
           py::arg("reals"), py::arg("columns"), py::arg("max_unpacked_bytes"));
  core.def("default_unpacked_limit", &sparse::default_unpacked_limit, py::arg("stored_bytes"));
  core.def("max_empty_rows", [] { return sparse::ReadOptions().max_empty_rows; });
  core.def("matrix_market_lines", &matrix_market_lines<int64_t>, py::arg("rows"),
           py::arg("columns"), py::arg("values").noconvert());
  core.def("matrix_market_lines", &matrix_market_lines<double>, py::arg("rows"), py::arg("columns"),
           py::arg("values").noconvert());
  core.def("matrix_market_lines", &matrix_market_lines<std::complex<double>>, py::arg("rows"),
           py::arg("columns"), py::arg("values").noconvert());
});

}  // namespace
}  // namespace tulle::python
