// Targets, lowering and compilation.
#include "tulle/driver/build.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "gil.h"

namespace tulle::python {
namespace {

const char* kind_of(const Target& target) { return target.is_cuda() ? "cuda" : "llvm"; }
int warp_size(const Target& target) { return target.is_cuda() ? Target::kWarpSize : 1; }
int max_block_threads(const Target& target) {
  return target.is_cuda() ? Target::kMaxBlockThreads : 1;
}

TensorArgument make_argument(const Tensor& tensor, const Shape& shape,
                             const std::vector<Expr>& strides,
                             const std::optional<Expr>& element_offset, int alignment,
                             bool broadcast) {
  TensorArgument argument(tensor);
  argument.shape = shape;
  argument.strides = strides;
  argument.element_offset = element_offset.value_or(Expr());
  argument.alignment = alignment;
  argument.broadcast = broadcast;
  return argument;
}

// Keeps the GIL, so that no other thread changes the schedule meanwhile.
LoweredFunction lower_schedule(const Schedule& schedule, const py::list& given,
                               const Target& target, const std::string& name) {
  std::vector<Argument> arguments;
  for (const py::handle argument : given) {
    if (py::isinstance<Expr>(argument)) {
      arguments.emplace_back(argument.cast<Expr>());
    } else {
      arguments.emplace_back(argument.cast<TensorArgument>());
    }
  }
  return lower(schedule, arguments, target, name);
}

runtime::Module compile(const std::vector<LoweredFunction>& functions, const Target& target) {
  const ReleasedGil released;
  return build(functions, target);
}

const Registration registration(Layer::kDriver, [](py::module_& core) {
  py::class_<Target>(core, "Target")
      .def(py::init(&make_target))
      .def_property_readonly("kind", &kind_of)
      .def_property_readonly("warp_size", &warp_size)
      .def_property_readonly("max_block_threads", &max_block_threads)
      .def_readonly("text", &Target::text)
      .def_readonly("libs", &Target::libs)
      .def("vector_lanes", [](const Target& target, const std::string& dtype) {
        return target.vector_lanes(DataType::parse(dtype));
      });

  py::class_<TensorArgument>(core, "TensorArgument").def(py::init(&make_argument));

  py::class_<LoweredFunction>(core, "LoweredFunction")
      .def("name", &LoweredFunction::name)
      .def("text", &LoweredFunction::text)
      .def("final_text", &LoweredFunction::final_text);

  core.def("lower", &lower_schedule);
  core.def("build", &compile);
});

}  // namespace
}  // namespace tulle::python
