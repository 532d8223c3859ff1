// Python functions in the extern registry, and registered functions in Python.
#include "tulle/runtime/registry.h"

#include "call_arguments.h"
#include "convert.h"
#include "gpu_streams.h"

namespace tulle::python {
namespace {

using runtime::Access;
using runtime::NDArray;
using runtime::Value;

/// An array as a Python callback sees it. The callback may keep it, or a NumPy view of it, for any
/// time, so it must own its memory. It shares the caller's array where there is one. A temporary
/// of the plan is reused after the call, so the callback works on a copy.
class LentArray {
 public:
  explicit LentArray(const Value& value)
      : borrowed_(NDArray::borrow(value.as_tensor(), nullptr, value.access())),
        owner_(owner_for(borrowed_)) {}

  NDArray view() const {
    return NDArray::borrow(owner_.tensor(), std::make_shared<NDArray>(owner_), borrowed_.access());
  }

  runtime::Device device() const { return borrowed_.device(); }

  void write_back() const {
    const bool copied = owner_.data() != borrowed_.data();
    if (copied && borrowed_.access() == Access::kReadWrite) borrowed_.copy_from(owner_);
  }

 private:
  static NDArray owner_for(const NDArray& borrowed) {
    const std::optional<NDArray> owner = CallArguments::find_owner(borrowed);
    return owner ? *owner : borrowed.copy();
  }

  NDArray borrowed_;
  NDArray owner_;
};

py::object to_python(const Value& value, std::vector<LentArray>& lent) {
  switch (value.kind()) {
    case Value::Kind::kInt: return py::int_(value.as_int());
    case Value::Kind::kUInt: return py::int_(static_cast<uint64_t>(value.as_int()));
    case Value::Kind::kFloat: return py::float_(value.as_float());
    case Value::Kind::kArray: return py::cast(lent.emplace_back(value).view());
    default: return py::str(value.as_string());
  }
}

void wait_for(runtime::Device device) {
  if (device.is_cpu()) return;
  const py::error_scope pending;
  const NativeWork work;
  device.synchronize();
}

struct PythonExtern {
  std::shared_ptr<PyObject> callable;

  void operator()(const Value* values, int count) const {
    const AcquiredGil acquired;
    std::vector<LentArray> lent;
    py::tuple arguments(count);
    for (int i = 0; i < count; ++i) arguments[i] = to_python(values[i], lent);
    const auto result = py::reinterpret_steal<py::object>(
        or_wait_for_exit([&] { return PyObject_CallObject(callable.get(), arguments.ptr()); }));
    // The callback may have handed its arrays to a library that works on a stream of its own.
    if (!lent.empty()) wait_for(lent.front().device());
    if (!result) throw py::error_already_set();
    for (const LentArray& array : lent) array.write_back();
  }
};

void register_extern(py::handle name, py::handle callable, bool override) {
  const std::string text = to_string(name, "register_func: func_name");
  if (!PyCallable_Check(callable.ptr())) {
    throw TypeError("register_func: f must be callable, but is of type ", type_name(callable));
  }
  runtime::register_extern(
      text, PythonExtern{keep_alive(callable)},
      override ? runtime::IfRegistered::kOverride : runtime::IfRegistered::kRefuse);
}

py::object find_extern(py::handle name) {
  const std::string text = to_string(name, "get_global_func: name");
  const auto function = runtime::find_extern(text);
  if (function == nullptr) return py::none();
  if (const auto* python = function->target<PythonExtern>()) {
    return py::reinterpret_borrow<py::object>(python->callable.get());
  }
  return py::cpp_function([function, text](const py::args& positional) {
    const CallArguments arguments(positional,
                                  [&](int i) { return concat(text, ": argument ", i + 1); });
    arguments.pass_to(std::cref(*function));
  });
}

const Registration registration(Layer::kRuntime, [](py::module_& core) {
  core.def("register_extern", register_extern);
  core.def("find_extern", find_extern);
  core.def("extern_names", [] {
    py::list names;
    for (const std::string& name : runtime::extern_names()) names.append(name);
    return names;
  });
});

}  // namespace
}  // namespace tulle::python
