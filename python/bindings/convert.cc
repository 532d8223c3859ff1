#include "convert.h"

#include "errors.h"
#include "gil.h"

namespace tulle::python {
namespace {

[[noreturn]] void reject(py::handle object, const std::string& what, const char* expected) {
  PyErr_Clear();
  throw TypeError(what, " must be ", expected, ", but is of type ", type_name(object));
}

PyObject* refuse_construction(PyTypeObject* type, PyObject*, PyObject*) {
  try {
    throw TypeError(type->tp_name, " cannot be constructed directly; Tulle's functions return it");
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

}  // namespace

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

int64_t to_int64(py::handle object, const std::string& what) {
  const auto index = py::reinterpret_steal<py::object>(PyNumber_Index(object.ptr()));
  if (!index) reject(object, what, "an integer");
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0) throw ValueError(what, " does not fit in 64 bits");
  return value;
}

int to_int(py::handle object, const std::string& what) {
  const int64_t value = to_int64(object, what);
  if (value != static_cast<int>(value)) throw ValueError(what, " is out of range: ", value);
  return static_cast<int>(value);
}

double to_double(py::handle object, const std::string& what) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) reject(object, what, "a real number");
  return value;
}

std::string to_string(py::handle object, const std::string& what) {
  if (!PyUnicode_Check(object.ptr())) reject(object, what, "a string");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text == nullptr) rethrow_as_value_error(py::error_already_set(), what);
  return {text, static_cast<size_t>(size)};
}

runtime::Shape to_shape(py::handle object, const std::string& what) {
  if (!py::isinstance<py::iterable>(object)) return {to_int64(object, what)};
  runtime::Shape shape;
  for (const py::handle length : object) {
    shape.push_back(to_int64(length, concat(what, "[", shape.size(), "]")));
  }
  return shape;
}

DataType to_dtype(py::handle object, const std::string& what) {
  std::string name;
  if (PyUnicode_Check(object.ptr())) {
    name = to_string(object, what);
  } else if (object.is_none()) {
    reject(object, what, "a data type such as 'float32'");  // NumPy would read it as float64.
  } else {
    try {
      name = py::str(py::module_::import("numpy").attr("dtype")(object).attr("name"));
    } catch (const py::error_already_set&) {
      reject(object, what, "a data type such as 'float32'");
    }
  }
  return with_context([&] { return what; }, [&] { return DataType::parse(name); });
}

runtime::Device to_device(py::handle object, const std::string& what) {
  if (object.is_none()) return runtime::Device::cpu();
  if (!py::isinstance<runtime::Device>(object))
    reject(object, what, "a context such as tulle.cpu()");
  return object.cast<runtime::Device>();
}

std::shared_ptr<PyObject> keep_alive(py::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!Py_IsInitialized()) return;
            const AcquiredGil acquired;
            or_wait_for_exit([held] { Py_DECREF(held); });
          }};
}

py::custom_type_setup made_by_tulle(ternaryfunc call) {
  return py::custom_type_setup([call](PyHeapTypeObject* type) {
    type->ht_type.tp_new = refuse_construction;
    type->ht_type.tp_call = call;
  });
}

void rethrow_as_value_error(const py::error_already_set& error, const std::string& what) {
  if (!error.matches(PyExc_Exception)) throw error;
  const std::string reason = py::str(error.value());
  if (error.matches(PyExc_MemoryError)) throw MemoryError(what, ": ", reason);
  throw ValueError(what, ": ", reason);
}

}  // namespace tulle::python
