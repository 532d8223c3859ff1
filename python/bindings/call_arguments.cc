#include "call_arguments.h"

#include <pybind11/numpy.h>

#include <utility>

#include "convert.h"
#include "dlpack.h"
#include "errors.h"

namespace tulle::python {
namespace {

using runtime::NDArray;
using runtime::Value;

thread_local const CallArguments* innermost_call = nullptr;

Value from_integer(py::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return value;
  const uint64_t large = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  throw ValueError("the integer does not fit in 64 bits");
}

std::optional<Value> from_number(py::handle object) {
  if (PyLong_Check(object.ptr())) return from_integer(object);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  return {};
}

bool same_array(const NDArray& a, const NDArray& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.strides() == b.strides() || (a.is_compact() && b.is_compact()));
}

}  // namespace

CallArguments::CallArguments(py::handle tuple, const Label& label, Gradients gradients)
    : tuple_(tuple),
      count_(static_cast<int>(PyTuple_GET_SIZE(tuple.ptr()))),
      gradients_(gradients) {
  if (count_ > kInlineCount) {
    heap_values_ = std::make_unique<Value[]>(count_);
    heap_storage_ = std::make_unique<Storage[]>(count_);
    values_ = heap_values_.get();
    storage_ = heap_storage_.get();
  }
  for (int i = 0; i < count_; ++i) {
    values_[i] =
        with_context([&] { return label(i); },
                     [&] { return convert(PyTuple_GET_ITEM(tuple.ptr(), i), storage_[i]); });
  }
  outer_ = std::exchange(innermost_call, this);
}

CallArguments::~CallArguments() { innermost_call = outer_; }

// The cheap tests come first.
Value CallArguments::convert(py::handle object, Storage& storage) {
  static const py::handle array_type = py::type::handle_of<NDArray>();
  if (py::type::handle_of(object).is(array_type)) {
    const auto& array = object.cast<const NDArray&>();
    streams_.add_own(array.device());
    return array;
  }
  if (const std::optional<Value> array = storage.described.describe(object)) return *array;
  if (const std::optional<Value> tensor = convert_tensor(object, storage)) return *tensor;
  if (const std::optional<Value> number = from_number(object)) return *number;
  if (PyUnicode_Check(object.ptr())) {
    if (const char* text = PyUnicode_AsUTF8(object.ptr())) return text;
    rethrow_as_value_error(py::error_already_set(), "the string is not valid text");
  }
  if (is_numpy_scalar(object)) {
    if (const std::optional<Value> number = from_number(object.attr("item")())) return *number;
  } else if (!py::isinstance<py::array>(object) && speaks_dlpack(object)) {
    const bool detaches = gradients_ == Gradients::kIgnore && requires_gradient(object);
    const py::object array =
        detaches ? object.attr("detach")() : py::reinterpret_borrow<py::object>(object);
    return storage.shared.emplace(import_dlpack(array, streams_));
  } else if ((storage.shared = share_array(object))) {
    return *storage.shared;
  }
  throw TypeError(
      "expected a real number or an array (tulle, NumPy or DLPack), but found an object ",
      "of type ", type_name(object));
}

std::optional<Value> CallArguments::convert_tensor(py::handle object, Storage& storage) {
  const std::optional<DLTensor> tensor = tensors_.describe(object);
  const std::optional<Value> value = tensor ? storage.described.keep(*tensor) : std::nullopt;
  if (!value || (gradients_ == Gradients::kRefuse && requires_gradient(object))) return {};
  if (value->as_tensor().device.device_type == kDLCPU) return value;
  const std::optional<GpuOrigin> origin = gpu_origin(object);
  if (origin && origin->device.exists()) streams_.add_foreign(*origin);
  return value;
}

std::optional<NDArray> CallArguments::find_owner(const NDArray& borrowed) {
  const CallArguments* call = innermost_call;
  for (int i = 0; call != nullptr && i < call->count_; ++i) {
    const Value& value = call->values_[i];
    if (value.kind() != Value::Kind::kArray) continue;
    if (runtime::address_of(value.as_tensor()) != borrowed.data()) continue;
    std::optional<NDArray> owner = call->storage_[i].shared;
    if (!owner) owner = share_array(PyTuple_GET_ITEM(call->tuple_.ptr(), i));
    if (same_array(*owner, borrowed)) return owner;
  }
  return {};
}

}  // namespace tulle::python
