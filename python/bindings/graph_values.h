// The Python forms of a graph's types, attributes and numbers.
#pragma once

#include "bindings.h"
#include "tulle/topi/graph/builder.h"

namespace tulle::python {

namespace graph = topi::graph;

/// Classes of the Python package, which it names once it has defined them.
struct GraphClasses {
  PyTypeObject* spec = nullptr;
  PyTypeObject* traced = nullptr;
  PyTypeObject* matrix = nullptr;
};

const GraphClasses& graph_classes();

/// A `Spec`, and back.
py::object spec_of(const graph::Type& type);
graph::Type type_of(py::handle spec);

/// None, a bool, a number, a string, or a tuple of such.
py::object from_attribute(const graph::Attribute& attribute);
graph::Attribute to_attribute(py::handle value);
/// Pairs of a name and a value.
py::tuple from_attributes(const graph::Attributes& attributes);

/// Whether it is of the very class bool, int or float.
inline bool is_literal(py::handle value) {
  return PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr()) ||
         PyBool_Check(value.ptr()) || PyComplex_CheckExact(value.ptr());
}

graph::Literal to_literal(py::handle number);
py::object from_number(const runtime::Value& number);

/// The native part of a `SparseMatrix`.
py::object native_of(py::handle matrix);

/// A string that lives as long as the process, for looking attributes up quickly.
py::handle interned(const char* text);

}  // namespace tulle::python
