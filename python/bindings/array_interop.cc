#include "array_interop.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "convert.h"
#include "dlpack.h"
#include "tulle/runtime/operands.h"

namespace tulle::python {
namespace {

using runtime::Access;
using runtime::NDArray;

constexpr char kSwappedByteOrder = PY_LITTLE_ENDIAN ? '>' : '<';

bool is_bfloat16(const py::dtype& dtype) {
  const py::object type = dtype.attr("type");
  return std::string_view(reinterpret_cast<PyTypeObject*>(type.ptr())->tp_name) ==
         "ml_dtypes.bfloat16";
}

std::optional<DataType> supported_dtype(const py::dtype& dtype) {
  const auto bits = static_cast<uint8_t>(dtype.itemsize() * 8);
  if (dtype.itemsize() > (dtype.kind() == 'c' ? 16 : 8) || dtype.byteorder() == kSwappedByteOrder)
    return {};
  switch (dtype.kind()) {
    case 'c': return DataType::complex(bits);
    case 'b': return DataType::boolean();
    case 'i': return DataType::signed_int(bits);
    case 'u': return DataType::unsigned_int(bits);
    default:
      if (dtype.kind() == 'f' && bits >= 32) return DataType::floating(bits);
      if (dtype.char_() == 'e') return DataType::floating(16);
      return is_bfloat16(dtype) ? std::optional(DataType::bfloat16()) : std::nullopt;
  }
}

DataType from_numpy_dtype(const py::dtype& dtype) {
  if (const std::optional<DataType> supported = supported_dtype(dtype)) return *supported;
  throw TypeError("arrays of dtype ", std::string(py::str(dtype)), " are not supported",
                  dtype.byteorder() == kSwappedByteOrder ? " (the bytes are swapped)" : "");
}

py::dtype to_numpy_dtype(DataType dtype) {
  if (dtype != DataType::bfloat16()) {
    // NumPy takes longer to read a name than to make a small array.
    static std::array<std::array<py::handle, DataType::kMostBytes + 1>, DataType::kCodes> known;
    py::handle& found = known.at(static_cast<size_t>(dtype.code)).at(dtype.bytes());
    if (!found) found = py::dtype(dtype.name()).release();
    return py::reinterpret_borrow<py::dtype>(found);
  }
  try {
    return py::dtype::from_args(py::module_::import("ml_dtypes").attr("bfloat16"));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    throw TypeError("NumPy has no bfloat16 of its own. Add it with: pip install ml_dtypes");
  }
}

/// Reads the array's own fields: its buffer protocol costs more than a whole call, and refuses
/// bfloat16. `axes` receives the shape and the strides, which Python code could change later.
Access describe_numpy(const py::array& array, DLTensor& tensor, int64_t* axes) {
  const DataType dtype = from_numpy_dtype(array.dtype());
  const int rank = static_cast<int>(array.ndim());
  tensor = {};
  tensor.data = const_cast<void*>(array.data());
  tensor.device = runtime::to_dl_device(runtime::Device::cpu());
  tensor.ndim = rank;
  tensor.dtype = runtime::to_dl_type(dtype);
  tensor.shape = axes;
  tensor.strides = axes + rank;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = array.strides()[axis];
    tensor.shape[axis] = array.shape()[axis];
    tensor.strides[axis] = stride / dtype.bytes();
    if (stride % dtype.bytes() != 0 && tensor.shape[axis] > 1 && array.size() > 0) {
      throw ValueError("the stride of axis ", axis, " is ", stride,
                       " bytes, which is no whole number of ", dtype, " elements");
    }
  }
  return array.writeable() ? Access::kReadWrite : Access::kReadOnly;
}

NDArray share_numpy(const py::array& array) {
  DLTensor tensor;
  std::vector<int64_t> axes(2 * array.ndim());
  const Access access = describe_numpy(array, tensor, axes.data());
  return NDArray::borrow(tensor, keep_alive(array), access);
}

/// Gives aligned elements in native byte order, copying only if it must.
py::array convert_with_numpy(py::handle object, py::handle dtype) {
  try {
    const py::array array = py::module_::import("numpy").attr("asarray")(object, dtype);
    if (array.dtype().byteorder() == kSwappedByteOrder) {
      return array.attr("astype")(array.dtype().attr("newbyteorder")());
    }
    if (array.attr("flags").attr("aligned").cast<bool>()) return array;
    return array.attr("copy")();
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, "cannot make an array of the " + type_name(object));
  }
}

}  // namespace

std::optional<NDArray> share_array(py::handle object) {
  if (py::isinstance<NDArray>(object)) return object.cast<NDArray>();
  if (py::isinstance<py::array>(object)) {
    return share_numpy(py::reinterpret_borrow<py::array>(object));
  }
  if (speaks_dlpack(object)) return import_dlpack(object);
  if (!PyObject_CheckBuffer(object.ptr()) || is_numpy_scalar(object)) return {};
  try {
    const py::memoryview buffer(py::reinterpret_borrow<py::object>(object));
    return share_numpy(py::module_::import("numpy").attr("asarray")(buffer));
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, "cannot share the memory of the " + type_name(object));
  }
}

NDArray array_like(py::handle object, std::optional<DataType> dtype) {
  if (!py::isinstance<py::array>(object) && speaks_dlpack(object)) return *share_array(object);
  const py::object numpy_dtype = dtype ? py::object(to_numpy_dtype(*dtype)) : py::none();
  return share_numpy(convert_with_numpy(object, numpy_dtype));
}

py::object to_numpy(const NDArray& array) {
  if (!array.device().is_cpu()) {
    throw ValueError("NumPy cannot view an array on ", array.device().name(),
                     ". Copy it with asnumpy().");
  }
  std::vector<py::ssize_t> strides(array.rank(), array.dtype().bytes());
  for (int axis = 0; axis < array.rank() && array.size() > 0; ++axis) {
    if (array.shape()[axis] > 1) strides[axis] *= array.strides()[axis];
  }
  py::array view(to_numpy_dtype(array.dtype()), array.shape(), strides, array.data(),
                 py::cast(array));
  if (array.access() == Access::kReadOnly) view.attr("setflags")(py::arg("write") = false);
  return std::move(view);
}

py::object empty_numpy(const runtime::Shape& shape, DataType dtype) {
  constexpr int64_t kAlignment = 64;
  try {
    int64_t bytes = std::count(shape.begin(), shape.end(), 0) == 0 ? dtype.bytes() : 0;
    for (const int64_t length : shape) {
      if (__builtin_mul_overflow(bytes, length, &bytes) || bytes > INT64_MAX - kAlignment) {
        throw MemoryError("the result has more bytes than any allocation can have");
      }
    }
    // NumPy allocates, because it reuses small blocks and asks for huge pages for large ones.
    py::array_t<uint8_t> memory(bytes + kAlignment);
    uint8_t* const start = memory.mutable_data();
    const uintptr_t padding = -reinterpret_cast<uintptr_t>(start) % kAlignment;
    return py::array(to_numpy_dtype(dtype), shape, start + padding, memory);
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, "cannot allocate the result");
  }
}

py::object new_numpy(const runtime::Shape& shape, DataType dtype) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* array = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, to_numpy_dtype(dtype).release().ptr(), static_cast<int>(shape.size()),
      shape.data(), nullptr, nullptr, 0, nullptr);
  if (array != nullptr) return py::reinterpret_steal<py::object>(array);
  PyErr_Clear();
  throw MemoryError("there is no memory for a result of shape ",
                    runtime::shape_text(shape.data(), static_cast<int>(shape.size())), " and type ",
                    dtype);
}

bool is_plain_numpy(py::handle object) {
  return Py_TYPE(object.ptr()) == py::detail::npy_api::get().PyArray_Type_;
}

std::optional<std::pair<runtime::Shape, DataType>> plain_numpy_form(py::handle object) {
  if (!is_plain_numpy(object)) return {};
  const auto array = py::reinterpret_borrow<py::array>(object);
  const std::optional<DataType> dtype = supported_dtype(array.dtype());
  if (!dtype || (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) == 0) return {};
  return std::pair(runtime::Shape(array.shape(), array.shape() + array.ndim()), *dtype);
}

bool is_numpy_scalar(py::handle object) {
  static py::handle generic;
  if (!generic) generic = py::object(py::module_::import("numpy").attr("generic")).release();
  return py::isinstance(object, generic);
}

std::optional<runtime::Value> ArrayArgument::describe(py::handle object) {
  if (!py::isinstance<py::array>(object)) return {};
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() > kMaxRank) return {};
  const Access access = describe_numpy(array, tensor_, axes_);
  return runtime::Value(tensor_, access);
}

std::optional<runtime::Value> ArrayArgument::keep(const DLTensor& tensor) {
  if (tensor.ndim > kMaxRank) return {};
  tensor_ = tensor;
  tensor_.shape = axes_;
  int64_t* const strides = std::copy_n(tensor.shape, tensor.ndim, axes_);
  if (tensor.strides != nullptr) {
    std::copy_n(tensor.strides, tensor.ndim, strides);
    tensor_.strides = strides;
  }
  return runtime::Value(tensor_, Access::kReadWrite);
}

}  // namespace tulle::python
