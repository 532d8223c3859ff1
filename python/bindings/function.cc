// Compiled modules and functions, and the process-wide settings that their calls use.
#include <pybind11/stl.h>

#include "call_arguments.h"
#include "convert.h"
#include "errors.h"
#include "module_files.h"
#include "tulle/runtime/module.h"
#include "tulle/runtime/stats.h"
#include "tulle/runtime/threads.h"
#include "tulle/runtime/time_evaluator.h"

namespace tulle::python {
namespace {

using runtime::Function;
using runtime::Module;
using runtime::TimeEvaluator;
using runtime::Value;

const Function& function_of(const Function& function) { return function; }
const Function& function_of(const Module& module) { return module.entry(); }
const Function& function_of(const TimeEvaluator& evaluator) { return evaluator.function(); }

template <typename Callable>
py::object invoke(const Callable& callable, const CallArguments& arguments) {
  arguments.pass_to([&](const Value* values, int count) { callable.call(values, count); });
  return py::none();
}

py::object invoke(const TimeEvaluator& evaluator, const CallArguments& arguments) {
  std::vector<double> seconds;
  arguments.pass_to(
      [&](const Value* values, int count) { seconds = evaluator.call(values, count); });
  const py::tuple results = py::cast(seconds);
  const py::object mean =
      py::module_::import("math").attr("fsum")(results) / py::int_(results.size());
  return py::module_::import("tulle.module").attr("ProfileResult")(mean, results);
}

template <typename Callable>
PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    const auto& callable = py::handle(self).cast<const Callable&>();
    const Function& function = function_of(callable);
    if (keywords != nullptr && PyDict_Size(keywords) > 0) {
      throw TypeError(function.name(), ": takes its arguments by position, but got keywords");
    }
    const CallArguments arguments(positional, [&](int i) { return function.argument_label(i); });
    return invoke(callable, arguments).release().ptr();
  } catch (const std::exception&) {  // Not `...`: Python ends daemon threads by unwinding them.
    raise_current_exception();
    return nullptr;
  }
}

Function get_function(const Module& module, py::handle name) {
  return module.get_function(to_string(name, "get_function: name"));
}

py::list signature(const Function& function) {
  constexpr std::array kKinds = {"scalar", "input", "output"};
  const py::object parameter_type = py::module_::import("tulle.module").attr("Parameter");
  py::list parameters;
  for (const runtime::Parameter& parameter : function.signature()) {
    parameters.append(parameter_type(parameter.name, kKinds.at(static_cast<size_t>(parameter.kind)),
                                     parameter.dtype.name(), py::tuple(py::cast(parameter.shape))));
  }
  return parameters;
}

py::list output_shapes(const Function& function, const py::args& inputs) {
  const CallArguments arguments(inputs,
                                [&](int i) { return concat(function.name(), ": input ", i + 1); });
  std::vector<runtime::Shape> shapes;
  arguments.pass_to(
      [&](const Value* values, int count) { shapes = function.output_shapes(values, count); });
  py::list result;
  for (const runtime::Shape& shape : shapes) result.append(py::tuple(py::cast(shape)));
  return result;
}

Module bind_constants(const Module& module, py::handle constants, py::handle function) {
  if (!py::isinstance(constants, py::module_::import("collections.abc").attr("Mapping"))) {
    throw TypeError("bind: constants must map names or positions to arrays, but is of type ",
                    type_name(constants));
  }
  std::vector<runtime::Binding> bindings;
  for (const py::handle key : constants) {
    const auto label = [&] { return "bind: the constant " + std::string(py::repr(key)); };
    bindings.push_back(
        {0, with_context(label, [&] { return array_like(py::object(constants[key])); })});
    if (py::isinstance<py::str>(key)) {
      bindings.back().parameter = to_string(key, "bind: a name");
    } else {
      bindings.back().parameter = to_int(key, "bind: a key that is no name");
    }
  }
  return module.bind(bindings, function.is_none() ? "" : to_string(function, "bind: func_name"));
}

py::list imported_modules(const py::object& self) {
  py::list modules;
  const auto& module = self.cast<const Module&>();
  if (!runtime::Device::parse(module.target()).is_cpu()) modules.append(self);
  for (const py::handle other : py::getattr(self, "_imports", py::tuple())) modules.append(other);
  return modules;
}

void import_module(const py::object& self, const py::object& other) {
  if (!py::isinstance<Module>(other)) {
    throw TypeError("import_module: module must be the result of build or module.load");
  }
  self.attr("_imports") = py::getattr(self, "_imports", py::tuple()) + py::make_tuple(other);
}

TimeEvaluator time_evaluator(const Module& module, py::handle name, py::handle device,
                             py::handle number, py::handle repeat, py::handle min_repeat_ms) {
  return TimeEvaluator(
      module.get_function(to_string(name, "time_evaluator: func_name")),
      {to_int(number, "time_evaluator: number"), to_int(repeat, "time_evaluator: repeat"),
       to_double(min_repeat_ms, "time_evaluator: min_repeat_ms")},
      to_device(device, "time_evaluator: ctx"));
}

void bind_callables(py::module_& core) {
  py::class_<Function>(core, "Function", made_by_tulle(call_slot<Function>),
                       "A compiled function. Call it with its inputs and outputs.")
      .def_property_readonly("name", &Function::name)
      .def_property_readonly("signature", signature, "The parameters, in the order of a call.")
      .def("output_shapes", output_shapes,
           "The shape of each output, given a call's arguments less its outputs.")
      .def("__repr__", [](const Function& self) { return "<tulle.Function " + self.name() + ">"; });

  const py::class_<TimeEvaluator> evaluator(
      core, "TimeEvaluator", made_by_tulle(call_slot<TimeEvaluator>),
      "Called like its function, it returns the seconds per call.");

  py::class_<Module>(core, "Module", made_by_tulle(call_slot<Module>), py::dynamic_attr(),
                     "One or more compiled functions. Calling the module calls the first.")
      .def_property_readonly("entry_name", &Module::entry_name)
      .def_property_readonly("entry_func", [](const Module& self) { return self.entry(); })
      .def_property_readonly("function_names", &Module::function_names)
      .def_property_readonly("target", &Module::target)
      .def_property_readonly(
          "imported_modules", imported_modules,
          "As in TVM: itself if it holds GPU code, and then those given to `import_module`.")
      .def("import_module", import_module, py::arg("module"),
           "Add to `imported_modules`. A module holds all its code, so no call or export uses it.")
      .def("get_function", get_function, py::arg("name"))
      .def("__getitem__", get_function)
      .def(
          "get_source",
          [](const Module& self, py::handle format) {
            return self.get_source(to_string(format, "get_source: fmt"));
          },
          py::arg("fmt") = "",
          "The text of the code: 'll' or 'asm' for llvm, 'cu' or 'ptx' for cuda.")
      .def(
          "bind", bind_constants, py::arg("constants"), py::arg("func_name") = py::none(),
          "A module in which copies of arrays are constants of a function (default: the first).\n\n"
          "`constants` maps names or positions of inputs to arrays. They leave the signature.")
      .def("export_library", export_module, py::arg("file_name"), py::arg("fcompile") = py::none(),
           "Write a shared object that `tulle.module.load` and the C runtime read.\n\n"
           "The system's C compiler links it; `cc=` names another, and `options=` adds arguments.\n"
           "Or `fcompile(output, inputs, **kwargs)` links it.")
      .def("save", save_module, py::arg("file_name"), py::arg("fmt") = "",
           "Write the kernels: 'o', 's' or 'll' for llvm; 'cu', 'ptx' or 'cubin' for cuda.\n\n"
           "The default format is the file's extension.")
      .def("time_evaluator", time_evaluator, py::arg("func_name"), py::arg("ctx") = py::none(),
           py::arg("number") = 10, py::arg("repeat") = 1, py::arg("min_repeat_ms") = 0,
           "Time a function: `repeat` means of `number` calls, after one call to warm up.\n\n"
           "`number` grows until each measurement lasts `min_repeat_ms`.")
      .def("__repr__", [](const Module& self) {
        return concat("<tulle.Module ", self.entry_name(), " for '", self.target(), "'>");
      });
}

const Registration registration(Layer::kRuntime, [](py::module_& core) {
  bind_callables(core);
  core.def("get_num_threads", runtime::get_num_threads);
  core.def("set_num_threads",
           [](py::handle count) { runtime::set_num_threads(to_int(count, "set_num_threads: n")); });
  core.def("stats", runtime::stats);
});

}  // namespace
}  // namespace tulle::python
