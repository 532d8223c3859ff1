// Shares memory between Tulle's arrays and Python's.
#pragma once

#include <optional>

#include "bindings.h"
#include "tulle/runtime/value.h"

namespace tulle::python {

/// Views a tulle, NumPy, DLPack or buffer-protocol array and keeps it alive; it never copies.
/// Empty for any other object. Throws for an array whose dtype or layout Tulle cannot describe.
std::optional<runtime::NDArray> share_array(py::handle object);

/// Like share_array, but lets NumPy convert what cannot be shared: lists, numbers, swapped bytes.
/// What NumPy handles is also cast to `dtype`, if there is one.
runtime::NDArray array_like(py::handle object, std::optional<DataType> dtype = {});

/// A NumPy view of an array on the CPU. bfloat16 needs the package ml_dtypes.
py::object to_numpy(const runtime::NDArray& array);

/// A new, uninitialised, row-major NumPy array that starts on a cache line.
py::object empty_numpy(const runtime::Shape& shape, DataType dtype);

/// The same wherever NumPy puts it, which takes half as long. Throws MemoryError.
py::object new_numpy(const runtime::Shape& shape, DataType dtype);

/// Whether it is of the very class `numpy.ndarray`.
bool is_plain_numpy(py::handle object);
/// The shape and the type of such an array, if kernels can read its elements as they are.
std::optional<std::pair<runtime::Shape, DataType>> plain_numpy_form(py::handle object);

bool is_numpy_scalar(py::handle object);

/// Describes an array of low rank for the length of one call, without allocating.
class ArrayArgument {
 public:
  /// Empty unless `object` is such an array of NumPy's. The result points into this.
  std::optional<runtime::Value> describe(py::handle object);
  /// The same for a description whose shape and strides Python code could change later.
  std::optional<runtime::Value> keep(const DLTensor& tensor);

 private:
  static constexpr int kMaxRank = 5;

  DLTensor tensor_;
  int64_t axes_[2 * kMaxRank];
};

}  // namespace tulle::python
