// The native part of a trace: a graph in the making, and Python's object for each of its inputs.
#pragma once

#include <unordered_map>

#include "graph_values.h"

namespace tulle::python {

/// It converts plain arrays, numbers and plain matrices itself. About all else it asks the
/// methods of its Python object, which `tulle._jit.trace.Trace` defines.
class Recording : public graph::Builder {
 public:
  explicit Recording(py::handle self) : self_(self) {}

  /// One for each input.
  const py::list& operands();
  /// Whether every array among them is NumPy's.
  bool is_plain() const { return is_plain_; }

  graph::Value add(py::handle operand, graph::Type type);
  /// Absent unless it is a NumPy array or a tensor that needs no conversion.
  std::optional<graph::Value> add_plain(py::handle array);
  /// The value for anything but a literal. An array or a matrix becomes an input once. Absent if
  /// Python must see to it.
  std::optional<graph::Value> lift_plain(py::handle operand, py::handle watch);

  std::optional<runtime::Value> known_number(int input) override;
  std::pair<graph::Value, graph::Value> aligned(const graph::Alignment& alignment) override;
  bool widens_for_integers() override;

 private:
  py::handle self_;
  py::list operands_;
  bool is_plain_ = true;
  std::unordered_map<PyObject*, int> known_;
};

/// Of an instance of `Recorder`, and of one of `Recorded`. They throw TypeError for any other.
Recording& recording_of(py::handle recorder);
graph::Value value_of(py::handle recorded);
/// A `Traced` for a value of that recorder.
py::object wrapped(py::handle recorder, const graph::Value& value);

}  // namespace tulle::python
