// Runs, describes and exports graphs on Python's operands.
#include <pybind11/stl.h>

#include <list>

#include "call_arguments.h"
#include "convert.h"
#include "recorder.h"
#include "tulle/topi/graph/run.h"

namespace tulle::python {
namespace {

using graph::Graph;
using graph::Lent;
using graph::Place;
using runtime::Value;
using topi::SparseMatrix;

/// Lends the operands of a graph, and the arrays for its results, to one call.
class Lender {
 public:
  Lender(const Graph& graph, const py::list& operands, const py::list& results = py::list())
      : lent_(graph.input_count()),
        tuple_(listed(graph, operands, results)),
        arguments_(tuple_, [](int) { return "an operand"; }, CallArguments::Gradients::kIgnore) {}

  /// Runs `callee(operands, results)` without the GIL.
  template <typename Callee>
  void pass_to(const Callee& callee) {
    for (const Lent& operand : lent_) {
      if (operand.matrix != nullptr) arguments_.add_matrix(operand.matrix->device());
    }
    arguments_.pass_to([&](const Value* values, int count) {
      const Value* const end = values + count;
      for (Lent& operand : lent_) {
        if (operand.matrix == nullptr) operand.value = *values++;
      }
      callee(lent_, std::vector(values, end));
    });
  }

 private:
  /// All but the matrices.
  py::tuple listed(const Graph& graph, const py::list& operands, const py::list& results) {
    if (operands.size() != lent_.size())
      throw TypeError("the graph has ", lent_.size(), " inputs, but got ", operands.size());
    py::list others;
    for (int input = 0; input < graph.input_count(); ++input) {
      if (!graph.type({graph::Ref::kInput, input}).is_matrix()) {
        others.append(operands[input]);
        continue;
      }
      lent_[input].matrix = natives_.emplace_back(native_of(operands[input])).cast<SparseMatrix*>();
    }
    for (const py::handle result : results) others.append(result);
    return {others};
  }

  std::vector<Lent> lent_;
  std::vector<py::object> natives_;
  py::tuple tuple_;
  CallArguments arguments_;
};

/// A place, or else a target or "" for `place_for`.
using Where = std::variant<std::string, std::pair<std::string, runtime::Device>>;

Place place_of(const Where& where, const std::string& preferred,
               const std::vector<Lent>& operands) {
  if (const auto* target = std::get_if<0>(&where))
    return graph::place_for(operands, *target, preferred);
  return {std::get<1>(where).first, std::get<1>(where).second};
}

/// `operands` has each matrix, and the device of each array.
std::pair<std::string, runtime::Device> place_for(
    const std::vector<std::variant<runtime::Device, SparseMatrix>>& operands,
    const std::string& target, const std::string& preferred) {
  std::list<DLTensor> arrays;
  std::vector<Lent> lent;
  for (const auto& operand : operands) {
    if (const auto* device = std::get_if<runtime::Device>(&operand)) {
      arrays.emplace_back().device = runtime::to_dl_device(*device);
      lent.push_back({arrays.back()});
    } else {
      lent.push_back({{}, &std::get<SparseMatrix>(operand)});
    }
  }
  const auto [chosen, device] = graph::place_for(lent, target, preferred);
  return {chosen, device};
}

/// Gives an array or a native matrix for each output. The arrays are in the library of `model`,
/// or NumPy's if that is None. `allocate(model, spec)` makes those that the extension cannot.
py::list run_graph(const Graph& graph, const py::list& operands, const Where& where,
                   const std::string& preferred, const py::object& model,
                   const py::object& allocate) {
  py::list results;
  for (const graph::Ref output : graph.outputs()) {
    const graph::Type& type = graph.type(output);
    if (type.is_matrix()) continue;
    results.append(model.is_none() || is_plain_numpy(model) ? new_numpy(type.shape, type.dtype)
                   : is_plain_tensor(model) ? new_tensor(model, type.shape, type.dtype)
                                            : allocate(model, spec_of(type)));
  }
  std::vector<SparseMatrix> matrices;
  Lender(graph, operands, results).pass_to([&](const auto& lent, const std::vector<Value>& dense) {
    matrices = graph::run(graph, lent, dense, place_of(where, preferred, lent));
  });
  for (size_t position = 0, next = 0; next < matrices.size(); ++position) {
    if (graph.type(graph.outputs()[position]).is_matrix())
      results.insert(position, matrices[next++]);
  }
  return results;
}

using Names = std::vector<std::string>;
/// What each kernel computes, reads and stores; what a library computes; and the loops.
using Described = std::tuple<std::vector<std::tuple<Names, Names, Names>>, Names, std::string>;

Described listed(const graph::Description& found) {
  std::vector<std::tuple<Names, Names, Names>> kernels;
  for (const auto& [computes, reads, stores] : found.kernels)
    kernels.emplace_back(computes, reads, stores);
  return {kernels, found.calls, found.ir};
}

Described describe_graph(const Graph& graph, const py::list& operands, const Where& where) {
  graph::Description found;
  Lender(graph, operands).pass_to([&](const auto& lent, const auto&) {
    found = graph::describe(graph, lent, place_of(where, "", lent));
  });
  return listed(found);
}

/// Gives `job(arguments, outputs, options, operands)` for a `Blueprint` of _jit/blueprint.py.
template <typename Result>
Result for_module(const py::handle blueprint,
                  Result (*job)(const std::vector<graph::Value>&, const std::vector<graph::Value>&,
                                const graph::ModuleOptions&, const std::vector<Lent>&)) {
  std::vector<graph::Value> outputs;
  for (const py::handle output : blueprint.attr("outputs")) outputs.push_back(value_of(output));
  graph::Builder& builder = outputs.at(0).builder();
  const int count = blueprint.attr("arguments").cast<int>();
  std::vector<graph::Value> arguments;
  arguments.reserve(count);
  for (int input = 0; input < count; ++input)
    arguments.emplace_back(builder, graph::Ref{graph::Ref::kInput, input});
  graph::ModuleOptions options{blueprint.attr("name").cast<std::string>(),
                               blueprint.attr("target").cast<std::string>(),
                               {},
                               blueprint.attr("may_fix_axes").cast<bool>(),
                               blueprint.attr("input_names").cast<Names>(),
                               blueprint.attr("is_portable").cast<bool>()};
  using Axes = std::vector<std::tuple<int, int, std::string, int64_t>>;
  for (const auto& [input, axis, name, typical] : blueprint.attr("free_axes").cast<Axes>())
    options.free_axes.push_back({arguments.at(input), axis, name, typical});
  std::optional<Result> result;
  Lender(builder.graph(outputs), blueprint.attr("operands"))
      .pass_to(
          [&](const auto& lent, const auto&) { result = job(arguments, outputs, options, lent); });
  return std::move(result).value();
}

std::pair<SparseMatrix, SparseMatrix> entry_numbers(const SparseMatrix& first,
                                                    const SparseMatrix& second, bool first_turned,
                                                    bool second_turned, bool intersects) {
  const NativeWork work;
  return graph::entry_numbers(first, second, {{0, first_turned}, {1, second_turned}, intersects});
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  core.def("place_for", place_for);
  core.def("run_graph", run_graph);
  core.def("describe_graph", describe_graph);
  core.def("compile_module",
           [](py::handle blueprint) { return for_module(blueprint, graph::compile); });
  core.def("describe_module", [](py::handle blueprint) {
    return listed(for_module<graph::Description>(blueprint, graph::describe));
  });
  core.def("entry_numbers", entry_numbers);
});

}  // namespace
}  // namespace tulle::python
