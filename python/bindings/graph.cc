// Graphs as Python reads, stores and differentiates them, and the rules for their types.
#include <pybind11/stl.h>

#include <array>

#include "convert.h"
#include "graph_values.h"
#include "tulle/topi/graph/gradient.h"
#include "tulle/topi/promotion.h"

namespace tulle::python {
namespace {

using graph::Graph;
using graph::Ref;
using Pair = std::pair<int, int>;

std::vector<Ref> to_refs(const py::handle given) {
  std::vector<Ref> refs;
  for (const auto& [node, position] : given.cast<std::vector<Pair>>())
    refs.push_back({node, position});
  return refs;
}

py::tuple from_refs(const std::vector<Ref>& refs) {
  py::list pairs;
  for (const Ref ref : refs) pairs.append(Pair(ref.node, ref.position));
  return {pairs};
}

Graph from_listing(const py::tuple& inputs, const py::tuple& nodes, const py::tuple& outputs) {
  std::vector<graph::Type> types;
  for (const py::handle spec : inputs) types.push_back(type_of(spec));
  std::vector<graph::Node> steps;
  for (const py::handle node : nodes) {
    const auto [name, operands, pairs] = node.cast<std::tuple<std::string, py::tuple, py::tuple>>();
    steps.push_back({name, to_refs(operands), {}});
    for (const py::handle pair : pairs) {
      const auto [key, value] = pair.cast<std::pair<std::string, py::object>>();
      steps.back().attributes.set(key, to_attribute(value));
    }
  }
  return {types, steps, to_refs(outputs)};
}

py::tuple inputs_of(const Graph& self) {
  py::tuple specs(self.input_count());
  for (int input = 0; input < self.input_count(); ++input)
    specs[input] = spec_of(self.type({Ref::kInput, input}));
  return specs;
}

py::tuple nodes_of(const Graph& self) {
  py::tuple nodes(self.node_count());
  for (int position = 0; position < self.node_count(); ++position) {
    const auto& [name, operands, attributes] = self.node(position);
    nodes[position] = py::make_tuple(name, from_refs(operands), from_attributes(attributes));
  }
  return nodes;
}

py::dict specs_of(const Graph& self) {
  py::dict specs;
  for (int node = Ref::kInput; node < self.node_count(); ++node) {
    const int count = node == Ref::kInput ? self.input_count() : self.result_count(node);
    for (int i = 0; i < count; ++i) specs[py::cast(Pair(node, i))] = spec_of(self.type({node, i}));
  }
  return specs;
}

py::list patterns_of(const Graph& self) {
  py::list patterns;
  for (const Ref output : self.outputs()) {
    const std::optional<graph::Pattern> found = self.pattern(output);
    patterns.append(
        found ? py::object(py::make_tuple(found->input, found->transposed, found->sheds_zeros))
              : py::none());
  }
  return patterns;
}

/// The graph, what each of its inputs is, its targets, and the forward outputs that vary.
py::tuple backward(const Graph& self, const std::vector<int>& wanted,
                   const std::optional<std::vector<int>>& seeded) {
  constexpr std::array kKinds = {"input", "output", "gradient", "number"};
  const auto [gradients, sources, targets, varying] = graph::backward(self, wanted, seeded);
  py::list listed;
  for (const auto& [kind, position, number] : sources) {
    const bool is_number = kind == graph::Backward::Source::Kind::kNumber;
    listed.append(py::make_tuple(kKinds.at(static_cast<size_t>(kind)),
                                 is_number ? from_number(number) : py::int_(position)));
  }
  return py::make_tuple(gradients, py::tuple(listed), py::tuple(py::cast(targets)),
                        py::tuple(py::cast(varying)));
}

std::vector<DataType> parsed(const std::vector<std::string>& names) {
  std::vector<DataType> types(names.size());
  std::transform(names.begin(), names.end(), types.begin(), DataType::parse);
  return types;
}

void bind_graph(py::module_& core) {
  py::class_<Graph>(core, "Graph")
      .def(py::init(&from_listing))
      .def_property_readonly("inputs", inputs_of)
      .def_property_readonly("nodes", nodes_of)
      .def_property_readonly("outputs", [](const Graph& self) { return from_refs(self.outputs()); })
      .def_property_readonly("patterns", patterns_of)
      .def("specs", specs_of)
      .def("pruned", [](const Graph& self,
                        const py::tuple& outputs) { return self.pruned(to_refs(outputs)); })
      .def("densely", &Graph::densely)
      .def("backward", backward)
      .def("__hash__", [](const Graph& self) { return std::hash<std::string>()(self.key()) / 2; })
      .def("__eq__", [](const Graph& self, const py::object& other) {
        return py::isinstance<Graph>(other) && self.key() == other.cast<const Graph&>().key();
      });
  core.def("list_operators", [] {
    std::vector<std::tuple<std::string, bool, bool>> rows;
    for (const auto& [name, is_primitive, has_gradient] : graph::list_operators())
      rows.emplace_back(name, is_primitive, has_gradient);
    return rows;
  });
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  bind_graph(core);
  core.def("promoted", [](const std::vector<std::string>& names) {
    return topi::promoted(parsed(names)).name();
  });
  core.def("accumulated_type", [](const std::string& name) {
    return topi::accumulated_type(DataType::parse(name)).name();
  });
});

}  // namespace
}  // namespace tulle::python
