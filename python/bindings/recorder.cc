// Recorder and Recorded, the bases of Python's Trace and Traced. Every operator of every call comes
// through here, so they use CPython's own interface, whose calls cost a fraction of pybind11's.
#include "recorder.h"

#include <structmember.h>

#include <array>

#include "array_interop.h"
#include "convert.h"
#include "errors.h"

namespace tulle::python {
namespace {

using graph::Type;
using graph::Value;

struct Recorder {
  PyObject head;
  Recording* recording;
  /// None, or what notices writes to the arrays that have been lifted.
  PyObject* watch;
  /// Whether gradients are on at the call, and the function may turn them off for some steps.
  char heeds_no_grad;
};

struct Recorded {
  PyObject head;
  PyObject* trace;
  PyObject* spec;
  PyObject* memory;
  PyObject* edges;
  graph::Ref ref;
  bool has_spare_entries;
};

PyTypeObject* recorder_class = nullptr;
PyTypeObject* recorded_class = nullptr;

Recorder& as_recorder(py::handle self) { return *reinterpret_cast<Recorder*>(self.ptr()); }
Recorded& as_recorded(py::handle self) { return *reinterpret_cast<Recorded*>(self.ptr()); }
bool is_set(PyObject* member) { return member != nullptr && member != Py_None; }

/// The arguments of a method.
class Call {
 public:
  Call(PyObject* self, PyObject* const* items, Py_ssize_t count, PyObject* names)
      : self_(self), items_(items), count_(count), names_(names) {}

  py::handle self() const { return self_; }
  Recording& recording() const { return *as_recorder(self_).recording; }

  py::handle operator[](Py_ssize_t position) const {
    if (position >= count_) throw TypeError("an argument is missing");
    return items_[position];
  }

  std::string_view text(Py_ssize_t position) const { return view_of((*this)[position]); }

  /// The keywords.
  graph::Attributes attributes() const {
    graph::Attributes all;
    for (Py_ssize_t i = 0; names_ != nullptr && i < PyTuple_GET_SIZE(names_); ++i)
      all.set(view_of(PyTuple_GET_ITEM(names_, i)), to_attribute(items_[count_ + i]));
    return all;
  }

 private:
  static std::string_view view_of(py::handle text) {
    Py_ssize_t size = 0;
    const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (bytes == nullptr) throw py::error_already_set();
    return {bytes, static_cast<size_t>(size)};
  }

  PyObject* self_;
  PyObject* const* items_;
  Py_ssize_t count_;
  PyObject* names_;
};

template <typename Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {  // Not `...`: Python ends daemon threads by unwinding them.
    raise_current_exception();
    return nullptr;
  }
}

template <py::object (*kBody)(const Call&)>
PyMethodDef method(const char* name) {
  constexpr auto kCall = [](PyObject* self, PyObject* const* items, Py_ssize_t count,
                            PyObject* names) {
    return guarded([&] { return kBody({self, items, count, names}); });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+kCall)),
          METH_FASTCALL | METH_KEYWORDS, nullptr};
}

template <py::object (*kBody)(py::handle)>
PyGetSetDef property(const char* name) {
  return {name, [](PyObject* self, void*) { return guarded([&] { return kBody(self); }); }, nullptr,
          nullptr, nullptr};
}

// Recorder.

/// Whether it is a value of this trace that needs no further check.
bool is_own(py::handle self, py::handle value) {
  return Py_TYPE(value.ptr()) == graph_classes().traced && as_recorded(value).trace == self.ptr() &&
         !is_set(as_recorded(value).memory);
}

std::optional<Value> lifted_plainly(py::handle self, py::handle value) {
  if (is_own(self, value)) return value_of(value);
  const Recorder& recorder = as_recorder(self);
  return recorder.recording->lift_plain(value, is_set(recorder.watch) ? recorder.watch : nullptr);
}

py::object lift(const Call& call) {
  const py::handle value = call[0];
  if (is_own(call.self(), value)) return py::reinterpret_borrow<py::object>(value);
  if (is_literal(value)) {
    const graph::Literal literal = to_literal(value);
    return wrapped(call.self(), call.recording().number(literal, literal.dtype, call.text(1)));
  }
  const std::optional<Value> plain = lifted_plainly(call.self(), value);
  return plain ? wrapped(call.self(), *plain) : call.self().attr("_lift_other")(value, call[1]);
}

py::object add_input(const Call& call) {
  return wrapped(call.self(), call.recording().add(call[0], type_of(call[1])));
}

py::object add_array(const Call& call) {
  const std::optional<Value> plain = call.recording().add_plain(call[0]);
  return plain ? wrapped(call.self(), *plain) : call.self().attr("_add_other")(call[0], call[1]);
}

py::object add_number(const Call& call) {
  const DataType dtype = DataType::parse(std::string(call.text(1)));
  return wrapped(call.self(), call.recording().number(to_literal(call[0]), dtype, call.text(2)));
}

/// Takes an operator's name, its operands, and its attributes as keywords.
py::object record(const Call& call) {
  const py::handle self = call.self();
  const std::string_view name = call.text(0);
  std::vector<graph::Argument> arguments;
  for (const py::handle operand : py::tuple(py::reinterpret_borrow<py::object>(call[1]))) {
    if (is_literal(operand)) {
      arguments.emplace_back(to_literal(operand));
    } else if (const std::optional<Value> plain = lifted_plainly(self, operand)) {
      arguments.emplace_back(*plain);
    } else {
      const std::string where = std::string(name) + ": an operand";
      arguments.emplace_back(value_of(self.attr("_lift_other")(operand, where)));
    }
  }
  if (as_recorder(self).heeds_no_grad != 0 && !call.recording().is_plain() && name != "detach" &&
      self.attr("_stops_gradients")().cast<bool>()) {
    for (graph::Argument& argument : arguments) {
      if (const Value* value = argument.value())
        argument = value_of(self.attr("_detached")(wrapped(self, *value)));
    }
  }
  const std::vector<Value> results = call.recording().apply(name, arguments, call.attributes());
  if (results.size() == 1) return wrapped(self, results[0]);
  py::tuple all(results.size());
  for (size_t i = 0; i < results.size(); ++i) all[i] = wrapped(self, results[i]);
  return std::move(all);
}

py::object graph_of(const Call& call) {
  std::vector<Value> outputs;
  for (const py::handle output : call[0]) outputs.push_back(value_of(output));
  return py::cast(call.recording().graph(outputs));
}

py::object operands_of(py::handle self) { return as_recorder(self).recording->operands(); }
py::object is_plain(py::handle self) { return py::bool_(as_recorder(self).recording->is_plain()); }

PyObject* new_recorder(PyTypeObject* type, PyObject*, PyObject*) {
  return guarded([&] {
    auto self = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
    if (!self) throw py::error_already_set();
    as_recorder(self).recording = new Recording(self);
    return self;
  });
}

void free_instance(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

void delete_recorder(PyObject* self) {
  delete as_recorder(self).recording;
  Py_XDECREF(as_recorder(self).watch);
  free_instance(self);
}

// Recorded.

py::object ref_of(py::handle self) {
  return py::make_tuple(as_recorded(self).ref.node, as_recorded(self).ref.position);
}

py::object own_spec(py::handle self) {
  PyObject*& spec = as_recorded(self).spec;
  if (spec == nullptr) spec = spec_of(value_of(self).type()).release().ptr();
  return py::reinterpret_borrow<py::object>(spec);
}

py::object rank_of(py::handle self) { return py::int_(value_of(self).rank()); }
py::object has_spare_entries(py::handle self) {
  return py::bool_(as_recorded(self).has_spare_entries);
}

py::object pattern_of(py::handle self) {
  const std::optional<graph::Pattern> pattern = value_of(self).pattern();
  if (!pattern) return py::none();
  return py::make_tuple(recording_of(as_recorded(self).trace).operands()[pattern->input],
                        pattern->transposed);
}

/// The operator, the operands and the attributes of the node that gives it; None for an input.
py::object node_of(py::handle self) {
  const Value value = value_of(self);
  const graph::Node* node = value.node();
  if (node == nullptr) return py::none();
  py::list operands;
  for (const graph::Ref operand : node->operands)
    operands.append(wrapped(as_recorded(self).trace, {value.builder(), operand}));
  return py::make_tuple(node->name, operands, py::dict(from_attributes(node->attributes)));
}

py::object twin(const Call& call) {
  return wrapped(as_recorded(call.self()).trace, value_of(call.self()));
}

/// Takes the place of another value of the same trace and type.
py::object become(const Call& call) {
  as_recorded(call.self()).ref = value_of(call[0]).ref();
  return py::none();
}

void delete_recorded(PyObject* self) {
  const Recorded& fields = as_recorded(self);
  for (PyObject* member : {fields.trace, fields.spec, fields.memory, fields.edges})
    Py_XDECREF(member);
  free_instance(self);
}

/// Without `make`, Python cannot make instances.
PyTypeObject* add_class(py::module_& core, const char* name, int size, newfunc make,
                        destructor destroy, PyMethodDef* methods, PyGetSetDef* properties,
                        PyMemberDef* members) {
  std::vector<PyType_Slot> slots{{Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                 {Py_tp_methods, methods},
                                 {Py_tp_getset, properties},
                                 {Py_tp_members, members}};
  if (make != nullptr) slots.push_back({Py_tp_new, reinterpret_cast<void*>(make)});
  slots.push_back({0, nullptr});
  PyType_Spec spec{name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  if (make == nullptr) spec.flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
  const py::handle type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  core.attr(type.attr("__name__")) = type;
  return reinterpret_cast<PyTypeObject*>(type.ptr());
}

void bind_recorder(py::module_& core) {
  static std::array methods = {method<lift>("lift"),
                               method<add_input>("add_input"),
                               method<add_array>("add_array"),
                               method<add_number>("add_number"),
                               method<record>("record"),
                               method<graph_of>("graph"),
                               PyMethodDef{}};
  static std::array properties = {property<operands_of>("operands"), property<is_plain>("is_plain"),
                                  PyGetSetDef{}};
  static std::array members = {
      PyMemberDef{"watch", T_OBJECT, offsetof(Recorder, watch), 0, nullptr},
      PyMemberDef{"heeds_no_grad", T_BOOL, offsetof(Recorder, heeds_no_grad), 0, nullptr},
      PyMemberDef{}};
  recorder_class = add_class(core, "tulle._core.Recorder", sizeof(Recorder), new_recorder,
                             delete_recorder, methods.data(), properties.data(), members.data());
}

void bind_recorded(py::module_& core) {
  static std::array methods = {method<twin>("_twin"), method<become>("_become"), PyMethodDef{}};
  static std::array properties = {property<ref_of>("_ref"),
                                  property<own_spec>("_spec"),
                                  property<rank_of>("ndim"),
                                  property<pattern_of>("_pattern"),
                                  property<node_of>("_node"),
                                  property<has_spare_entries>("_has_spare_entries"),
                                  PyGetSetDef{}};
  static std::array members = {
      PyMemberDef{"_trace", T_OBJECT, offsetof(Recorded, trace), READONLY, nullptr},
      PyMemberDef{"_memory", T_OBJECT, offsetof(Recorded, memory), 0, nullptr},
      PyMemberDef{"_edges", T_OBJECT, offsetof(Recorded, edges), 0, nullptr}, PyMemberDef{}};
  recorded_class = add_class(core, "tulle._core.Recorded", sizeof(Recorded), nullptr,
                             delete_recorded, methods.data(), properties.data(), members.data());
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  bind_recorder(core);
  bind_recorded(core);
});

}  // namespace

py::object wrapped(py::handle recorder, const Value& value) {
  PyTypeObject* traced = graph_classes().traced;
  auto result = py::reinterpret_steal<py::object>(traced->tp_alloc(traced, 0));
  if (!result) throw py::error_already_set();
  Recorded& fields = as_recorded(result);
  fields.trace = recorder.inc_ref().ptr();
  fields.ref = value.ref();
  fields.has_spare_entries = value.has_spare_entries();
  return result;
}

Recording& recording_of(py::handle recorder) {
  if (PyObject_TypeCheck(recorder.ptr(), recorder_class) == 0) throw TypeError("expected a trace");
  return *as_recorder(recorder).recording;
}

Value value_of(py::handle recorded) {
  if (PyObject_TypeCheck(recorded.ptr(), recorded_class) == 0)
    throw TypeError("expected a traced value");
  const Recorded& fields = as_recorded(recorded);
  return {*as_recorder(fields.trace).recording, fields.ref, fields.has_spare_entries};
}

}  // namespace tulle::python
