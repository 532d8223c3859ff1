#include "errors.h"

#include "bindings.h"

namespace tulle::python {
namespace {

void raise(const char* class_name, const std::string& message) {
  // Each step that fails leaves its own exception set. A message may quote bytes that are no UTF-8.
  using Object = py::object;
  const auto errors = py::reinterpret_steal<Object>(PyImport_ImportModule("tulle.error"));
  if (!errors) return;
  const auto type = py::reinterpret_steal<Object>(PyObject_GetAttrString(errors.ptr(), class_name));
  if (!type) return;
  const auto text = py::reinterpret_steal<Object>(
      PyUnicode_DecodeUTF8(message.data(), message.size(), "backslashreplace"));
  if (text) PyErr_SetObject(type.ptr(), text.ptr());
}

void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const ScheduleError& error) {
    raise("ScheduleError", error.what());
  } catch (const ValueError& error) {
    raise("ValueError", error.what());
  } catch (const TypeError& error) {
    raise("TypeError", error.what());
  } catch (const OSError& error) {
    raise("OSError", error.what());
  } catch (const MemoryError& error) {
    raise("MemoryError", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  } catch (const py::cast_error& error) {
    raise("TypeError", error.what());
  } catch (const py::type_error& error) {
    raise("TypeError", error.what());
  } catch (const py::value_error& error) {
    raise("ValueError", error.what());
  } catch (const py::builtin_exception& error) {
    error.set_error();  // Python's protocols expect StopIteration and its like as they are.
  } catch (const std::bad_alloc&) {
    raise("MemoryError", "out of memory");
  } catch (const std::length_error&) {
    raise("MemoryError", "out of memory: a size is larger than any allocation can be");
  } catch (const std::exception& error) {
    raise("InternalError", concat("a bug in Tulle; please report it: ", error.what()));
  }
}

const Registration registration(Layer::kBase, [](py::module_&) {
  py::register_local_exception_translator(translate);
  // Allocates this thread's state for exceptions. Left to the first throw, which may be for lack of
  // memory, a failure to do so would end the process.
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
});

}  // namespace

void raise_current_exception() noexcept {
  try {
    translate(std::current_exception());
  } catch (...) {
    raise("InternalError", "an exception of unknown type was thrown");
  }
}

}  // namespace tulle::python
