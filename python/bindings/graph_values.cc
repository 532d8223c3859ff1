#include "graph_values.h"

#include <algorithm>
#include <array>
#include <limits>

#include "convert.h"

namespace tulle::python {
namespace {

using graph::Attribute;
using graph::Type;

constexpr std::array kKinds = {"array", "number", "matrix"};
constexpr int kDeepest = 8;

GraphClasses classes;

/// Most calls name a few of these.
py::handle name_of(DataType dtype) {
  static std::array<std::array<py::handle, DataType::kMostBytes + 1>, DataType::kCodes> names;
  py::handle& name = names.at(static_cast<size_t>(dtype.code)).at(dtype.bytes());
  if (!name) name = interned(dtype.name().c_str());
  return name;
}

Attribute to_attribute(py::handle value, int depth) {
  if (value.is_none()) return {};
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyLong_Check(value.ptr())) return to_int64(value, "an attribute");
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyUnicode_Check(value.ptr())) return to_string(value, "an attribute");
  if (!PyTuple_Check(value.ptr()) || depth == kDeepest)
    throw TypeError("an attribute cannot be of type ", type_name(value));
  Attribute::List items;
  for (const py::handle item : py::reinterpret_borrow<py::tuple>(value))
    items.push_back(to_attribute(item, depth + 1));
  return items;
}

PyTypeObject* kept_class(const py::type& type) {
  return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("name_graph_classes",
           [](const py::type& spec, const py::type& traced, const py::type& matrix) {
             classes = {kept_class(spec), kept_class(traced), kept_class(matrix)};
           });
});

}  // namespace

const GraphClasses& graph_classes() {
  if (classes.spec == nullptr) throw ValueError("graphs need the package tulle to be imported");
  return classes;
}

py::handle interned(const char* text) {
  const py::handle string = PyUnicode_InternFromString(text);
  if (!string) throw py::error_already_set();
  return string;
}

py::object spec_of(const Type& type) {
  static const std::array kinds = {interned(kKinds[0]), interned(kKinds[1]), interned(kKinds[2])};
  py::tuple shape(type.shape.size());
  for (size_t axis = 0; axis < type.shape.size(); ++axis) shape[axis] = type.shape[axis];
  const py::tuple fields = py::make_tuple(py::make_tuple(kinds.at(static_cast<size_t>(type.kind)),
                                                         shape, name_of(type.dtype), type.entries));
  PyObject* spec = PyTuple_Type.tp_new(graph_classes().spec, fields.ptr(), nullptr);
  if (spec == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(spec);
}

Type type_of(py::handle spec) {
  const auto fields = spec.cast<py::tuple>();
  if (fields.size() != 4) throw TypeError("a value's description must have four fields");
  const std::string kind = to_string(fields[0], "a value's kind");
  const auto* found = std::find(kKinds.begin(), kKinds.end(), kind);
  if (found == kKinds.end()) throw ValueError("no value is of the kind '", kind, "'");
  return {static_cast<Type::Kind>(found - kKinds.begin()), to_shape(fields[1], "a shape"),
          DataType::parse(to_string(fields[2], "a dtype")), to_int64(fields[3], "entries")};
}

Attribute to_attribute(py::handle value) { return to_attribute(value, 0); }

py::object from_attribute(const Attribute& attribute) {
  const auto convert = [](const auto& value) -> py::object {
    using Kind = std::decay_t<decltype(value)>;
    if constexpr (std::is_same_v<Kind, std::monostate>) {
      return py::none();
    } else if constexpr (std::is_same_v<Kind, Attribute::List>) {
      py::list items;
      for (const Attribute& item : value) items.append(from_attribute(item));
      return py::tuple(items);
    } else {
      return py::cast(value);
    }
  };
  return std::visit(convert, attribute.contents());
}

py::tuple from_attributes(const graph::Attributes& attributes) {
  py::list pairs;
  for (const auto& [name, value] : attributes.items())
    pairs.append(py::make_tuple(name, from_attribute(value)));
  return {pairs};
}

graph::Literal to_literal(py::handle number) {
  constexpr DataType kInt64 = DataType::signed_int(64);
  if (PyBool_Check(number.ptr())) return {number.ptr() == Py_True, DataType::boolean(), {}};
  if (PyComplex_Check(number.ptr())) {
    return {PyComplex_RealAsDouble(number.ptr()),
            DataType::complex(128),
            {},
            PyComplex_ImagAsDouble(number.ptr())};
  }
  if (!PyLong_Check(number.ptr()))
    return {to_double(number, "a number"), DataType::floating(64), {}};
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return {value, kInt64, {}};
  const uint64_t large = PyLong_AsUnsignedLongLong(number.ptr());
  if (PyErr_Occurred() == nullptr) return {large, kInt64, {}};
  PyErr_Clear();
  double rounded = PyLong_AsDouble(number.ptr());
  if (PyErr_Occurred() != nullptr) rounded = overflow * std::numeric_limits<double>::infinity();
  PyErr_Clear();
  const py::object text = py::module_::import("tulle._expect").attr("shown")(number);
  return {rounded, kInt64, text.cast<std::string>()};
}

py::object from_number(const runtime::Value& number) {
  if (number.kind() == runtime::Value::Kind::kUInt)
    return py::int_(static_cast<uint64_t>(number.as_int()));
  return number.is_integer() ? py::object(py::int_(number.as_int()))
                             : py::float_(number.as_float());
}

py::object native_of(py::handle matrix) {
  static const py::handle name = interned("_native");
  return matrix.attr(name);
}

}  // namespace tulle::python
