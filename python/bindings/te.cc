// Tensors, the operations that define them, and their schedules.
#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "convert.h"
#include "tulle/te/extern.h"
#include "tulle/te/schedule.h"

namespace tulle::python {
namespace {

/// An operation's `attrs`.
using Attributes = std::shared_ptr<PyObject>;

Label make_label(const std::string& name, const std::string& tag, py::handle attributes) {
  if (attributes.is_none()) return {name, tag};
  return {name, tag, keep_alive(attributes)};
}

py::object attributes_of(const Operation& op) {
  const auto* attributes = std::any_cast<Attributes>(&op.label().note);
  if (attributes == nullptr) return py::none();
  return py::reinterpret_borrow<py::object>(attributes->get());
}

const char* kind_of(const Operation& op) {
  switch (op.kind()) {
    case Operation::Kind::kPlaceholder: return "placeholder";
    case Operation::Kind::kCompute: return "compute";
    case Operation::Kind::kScan: return "scan";
    case Operation::Kind::kExtern: break;
  }
  return "extern";
}

std::optional<std::pair<Expr, Expr>> range_of(const Axis& axis) {
  if (!axis.end().defined()) return std::nullopt;
  return std::pair(axis.begin(), axis.end());
}

using Combine = decltype(Reducer::combine);
using Identity = std::function<std::vector<Expr>(const std::vector<std::string>&)>;

std::vector<Expr> reduce_with(const Combine& combine, const Identity& identity,
                              const std::vector<Expr>& values, const std::vector<Axis>& axes,
                              const std::optional<Expr>& where) {
  const auto typed_identity = [identity](const std::vector<DataType>& types) {
    std::vector<std::string> names;
    for (const DataType type : types) names.push_back(type.stored().name());
    return identity(names);
  };
  return reduce({combine, typed_identity}, values, axes, where.value_or(Expr()));
}

template <Expr (*kReduction)(const Expr&, const std::vector<Axis>&, const Expr&)>
Expr reduce_by(const Expr& value, const std::vector<Axis>& axes, const std::optional<Expr>& where) {
  return kReduction(value, axes, where.value_or(Expr()));
}

Summation parse_summation(const std::string& name) {
  if (name == "widened") return Summation::kWidened;
  if (name == "compensated") return Summation::kCompensated;
  throw ScheduleError("accumulate: unknown method '", name, "' (valid: widened, compensated)");
}

Tail parse_tail(const std::string& name) {
  if (name == "auto") return Tail::kAuto;
  if (name == "guard") return Tail::kGuard;
  if (name == "peel") return Tail::kPeel;
  if (name == "mask") return Tail::kMask;
  if (name == "halve") return Tail::kHalve;
  throw ScheduleError("split: unknown tail '", name, "' (valid: auto, guard, peel, mask, halve)");
}

LoopKind parse_place(const std::string& tag) {
  if (tag == "blockIdx.x") return LoopKind::kBlockX;
  if (tag == "blockIdx.y") return LoopKind::kBlockY;
  if (tag == "blockIdx.z") return LoopKind::kBlockZ;
  if (tag == "threadIdx.x") return LoopKind::kThreadX;
  if (tag == "threadIdx.y") return LoopKind::kThreadY;
  if (tag == "threadIdx.z") return LoopKind::kThreadZ;
  throw ScheduleError("'", tag, "' is not an axis of blocks or threads");
}

void bind_tensors(py::module_& core) {
  py::class_<Label>(core, "Label").def(py::init(&make_label));

  py::class_<Axis, Expr>(core, "Axis").def("name", &Axis::name).def("range", &range_of);

  py::class_<Operation> operation(core, "Operation");

  py::class_<Tensor>(core, "Tensor")
      .def("identity",
           [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.buffer().get()); })
      .def("name", &Tensor::name)
      .def("shape", [](const Tensor& tensor) -> Shape { return tensor.shape(); })
      .def("rank", &Tensor::rank)
      .def("dtype", [](const Tensor& tensor) { return tensor.dtype().stored().name(); })
      .def("op", &Tensor::op)
      .def("output_index", &Tensor::output_index)
      .def("element", [](const Tensor& tensor, const std::vector<Expr>& at) { return tensor(at); });

  operation
      .def("identity", [](const Operation& op) { return reinterpret_cast<uintptr_t>(op.get()); })
      .def("kind", &kind_of)
      .def("name", &Operation::name)
      .def("tag", [](const Operation& op) { return op.label().tag; })
      .def("attributes", &attributes_of)
      .def("outputs", &Operation::outputs)
      .def("inputs", &Operation::inputs)
      .def("axes", &Operation::axes)
      .def("reduce_axes", &Operation::reduce_axes)
      .def("body", &Operation::body);
}

void bind_definitions(py::module_& core) {
  core.def("placeholder",
           [](const Shape& shape, const std::string& dtype, const std::string& name) {
             return placeholder(shape, DataType::parse(dtype), name);
           });
  core.def("make_axes", &make_axes);
  core.def("compute",
           py::overload_cast<const std::vector<Axis>&, const std::vector<Expr>&, const Label&>(
               &compute));
  core.def("scan", &scan);
  core.def("extern_call", [](const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                             const std::string& function, const std::vector<Operand>& arguments,
                             const Label& label) {
    return extern_op(inputs, outputs, call_packed(function, arguments), label);
  });
  core.def("reduce_axis", &reduce_axis);
  core.def("reduce", &reduce_with);
  core.def("reduce_sum", &reduce_by<sum>);
  core.def("reduce_min", &reduce_by<minimum>);
  core.def("reduce_max", &reduce_by<maximum>);
}

void bind_schedules(py::module_& core) {
  core.def("thread_index", [](const std::string& tag) { return thread_index(parse_place(tag)); });

  py::class_<Stage>(core, "Stage")
      .def("same_as", &Stage::operator==)
      .def("op", &Stage::op)
      .def("loops", &Stage::loops)
      .def("split",
           [](Stage& stage, const Axis& axis, const Expr& factor, const std::string& tail) {
             return stage.split(axis, factor, parse_tail(tail));
           })
      .def("split_into", &Stage::split_into)
      .def("tile", &Stage::tile)
      .def("fuse", &Stage::fuse)
      .def("balance",
           [](Stage& stage, const Axis& axis, const Expr& cost, const std::optional<Expr>& parts) {
             return stage.balance(axis, cost, parts.value_or(Expr()));
           })
      .def("reorder", &Stage::reorder)
      .def("vectorize", &Stage::vectorize)
      .def("unroll", &Stage::unroll)
      .def("parallel", &Stage::parallel)
      .def("partial_reduce", &Stage::partial_reduce)
      .def("accumulate",
           [](Stage& stage, const std::string& dtype, const std::string& method) {
             return stage.accumulate(DataType::parse(dtype), parse_summation(method));
           })
      .def("bind", [](Stage& stage, const Axis& axis,
                      const std::string& tag) { return stage.bind(axis, parse_place(tag)); })
      .def("set_store_predicate", &Stage::set_store_predicate)
      .def("cover", &Stage::cover)
      .def("double_buffer", &Stage::double_buffer)
      .def("prefetch", &Stage::prefetch)
      .def("permute", &Stage::permute)
      .def("tensor_cores", &Stage::tensor_cores)
      .def("stream_stores", &Stage::stream_stores)
      .def("compute_at", &Stage::compute_at)
      .def("compute_inline", &Stage::compute_inline)
      .def("compute_root", &Stage::compute_root);

  py::class_<Schedule>(core, "Schedule")
      .def(py::init<const std::vector<Operation>&>())
      .def("stage", [](const Schedule& schedule, const Operation& op) { return schedule[op]; })
      .def("stages", &Schedule::stages)
      .def("cache_read", &Schedule::cache_read)
      .def("cache_write", &Schedule::cache_write)
      .def("rfactor", &Schedule::rfactor)
      .def("segment", &Schedule::segment);
}

const Registration registration(Layer::kTe, [](py::module_& core) {
  bind_tensors(core);
  bind_definitions(core);
  bind_schedules(core);
});

}  // namespace
}  // namespace tulle::python
