#include "tulle/topi/graph/gradient.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/draft.h"

namespace tulle::topi::graph {
namespace {

using Source = Backward::Source;

Rule rule_for(const Operator& op, size_t position) {
  if (op.gradient.empty()) throw no_gradient(op.name);
  return op.gradient[std::min(position, op.gradient.size() - 1)];
}

/// The floating values, among those that `outputs` need, that vary with `wanted`.
std::set<Ref> varying_with(const Draft& draft, const std::vector<Ref>& outputs,
                           const std::vector<Ref>& wanted) {
  std::set<Ref> found(wanted.begin(), wanted.end());
  const std::vector<bool> live = draft.live(outputs);
  for (int position = 0; position < static_cast<int>(live.size()); ++position) {
    const auto& [node, op, inference, pattern] = draft.nodes()[position];
    for (int result = 0; live[position] && result < std::ptrdiff_t(inference->types.size());
         ++result) {
      for (size_t i = 0; inference->types[result].dtype.is_inexact() && i < node.operands.size();
           ++i) {
        if (found.count(node.operands[i]) == 0 || rule_for(*op, i) == nullptr) continue;
        if (inference->types[result].dtype.is_complex() ||
            draft.type(node.operands[i]).dtype.is_complex())
          throw no_gradient(op->name + " of complex numbers");
        found.insert({position, result});
      }
    }
  }
  return found;
}

/// Sums over what was broadcast, and gives the operand's type.
Value fitted(Value gradient, const Type& operand) {
  const Type type = operand.elements();
  const int added = gradient.rank() - static_cast<int>(type.shape.size());
  std::vector<int> leading(added);
  std::iota(leading.begin(), leading.end(), 0);
  std::vector<int> axes = leading;
  for (int axis = added; axis < gradient.rank(); ++axis) {
    if (type.shape[axis - added] != gradient.type().shape[axis]) axes.push_back(axis);
  }
  if (axes.size() > leading.size()) {
    gradient = squeeze(sum(gradient, axes, true), leading);
  } else if (!axes.empty()) {
    gradient = sum(gradient, axes);
  }
  return astype(gradient, type.dtype);
}

/// Carries gradients from the last node of `forward` to the first.
class Propagation {
 public:
  /// `value_of` gives what stands for a forward value in the graph of the gradients.
  Propagation(const Draft& forward, std::set<Ref> varying, std::function<Value(Ref)> value_of)
      : forward_(forward), varying_(std::move(varying)), value_of_(std::move(value_of)) {}

  void add(Ref ref, const Value& gradient) {
    const auto [known, is_new] = gradients_.try_emplace(ref, gradient);
    if (!is_new) known->second = known->second + gradient;
  }

  std::optional<Value> gradient(Ref ref) const {
    const auto found = gradients_.find(ref);
    return found != gradients_.end() ? std::optional(found->second) : std::nullopt;
  }

  void run() {
    for (auto position = static_cast<int>(forward_.nodes().size()); position-- > 0;) {
      const auto first = gradients_.lower_bound({position, 0});
      if (first != gradients_.end() && first->first.node == position) step_back(position);
    }
  }

 private:
  void step_back(int position) {
    // A copy, since the rules may add to the same draft.
    const Draft::Entry entry = forward_.nodes()[position];
    Step step{entry.node.name, {}, entry.node.attributes, {}, {}, 0};
    for (const Ref operand : entry.node.operands) step.operands.push_back(value_of_(operand));
    for (int result = 0; result < std::ptrdiff_t(entry.inference->types.size()); ++result) {
      step.results.push_back(value_of_({position, result}));
      step.gradients.push_back(gradient({position, result}));
    }
    for (const Ref operand : entry.node.operands) {
      const Rule rule = varying_.count(operand) != 0 ? rule_for(*entry.op, step.position) : nullptr;
      if (rule != nullptr) add(operand, fitted(rule(step), forward_.type(operand)));
      ++step.position;
    }
  }

  const Draft& forward_;
  std::set<Ref> varying_;
  std::function<Value(Ref)> value_of_;
  std::map<Ref, Value> gradients_;
};

/// While it lasts, equal numbers are one input, so that rules share what they compute alike.
class SharedNumbers {
 public:
  explicit SharedNumbers(Builder& graph) : state_(graph.state()) {
    state_.shared_numbers.emplace();
  }
  SharedNumbers(const SharedNumbers&) = delete;
  SharedNumbers& operator=(const SharedNumbers&) = delete;
  ~SharedNumbers() { state_.shared_numbers.reset(); }

 private:
  Builder::State& state_;
};

/// Builds the backward pass in a graph of its own.
class Derivation {
 public:
  explicit Derivation(const Graph& forward) : forward_(forward) { replay(); }

  Backward derive(const std::vector<int>& wanted, const std::optional<std::vector<int>>& seeded) {
    const Draft& draft = forward_.contents().draft;
    std::vector<Ref> inputs;
    for (const int position : wanted) inputs.push_back({Ref::kInput, position});
    const std::set<Ref> varying = varying_with(draft, forward_.outputs(), inputs);
    Propagation propagation(draft, varying, [this](Ref ref) { return values_.at(ref); });
    const SharedNumbers shared(graph_);
    std::vector<int> outputs;
    for (int i = 0; i < std::ptrdiff_t(forward_.outputs().size()); ++i) {
      const Ref output = forward_.outputs()[i];
      if (varying.count(output) == 0) continue;
      outputs.push_back(i);
      if (seeded && std::count(seeded->begin(), seeded->end(), i) == 0) continue;
      propagation.add(output, add(Source::Kind::kGradient, i, forward_.type(output).elements()));
    }
    propagation.run();

    std::vector<int> targets;
    std::vector<Value> results;
    for (const Ref input : inputs) {
      if (const std::optional<Value> gradient = propagation.gradient(input)) {
        targets.push_back(input.position);
        results.push_back(*gradient);
      }
    }
    const Graph whole = graph_.graph(results);
    const auto [pruned, used] = whole.pruned(whole.outputs());
    std::vector<Source> sources;
    for (const int input : used) {
      const auto* number = std::get_if<runtime::Value>(&graph_.operand(input));
      sources.push_back(number != nullptr ? Source{Source::Kind::kNumber, 0, *number}
                                          : sources_.at(input));
    }
    return {pruned, sources, targets, outputs};
  }

 private:
  Value add(Source::Kind kind, int position, const Type& type) {
    sources_[graph_.input_count()] = {kind, position, {}};
    return graph_.input(type);
  }

  /// The forward values, of which the outputs are read instead of computed.
  void replay() {
    for (int i = 0; i < forward_.input_count(); ++i) {
      const Ref input{Ref::kInput, i};
      values_.emplace(input, add(Source::Kind::kInput, i, forward_.type(input)));
    }
    const std::vector<Ref>& outputs = forward_.outputs();
    const std::vector<bool> live = forward_.contents().draft.live(outputs);
    for (int position = 0; position < forward_.node_count(); ++position) {
      if (!live[position]) continue;
      const auto& [name, refs, attributes] = forward_.node(position);
      std::vector<Value> operands;
      for (const Ref ref : refs) operands.push_back(values_.at(ref));
      Ref ref{position, 0};
      for (Value value : graph_.record(name, operands, attributes)) {
        if (const auto output = std::find(outputs.begin(), outputs.end(), ref);
            output != outputs.end()) {
          const Value saved = add(Source::Kind::kOutput, static_cast<int>(output - outputs.begin()),
                                  value.type().elements());
          value = value.is_sparse() ? with_values(value, saved) : saved;
        }
        values_.emplace(ref, value);
        ++ref.position;
      }
    }
  }

  const Graph& forward_;
  Builder graph_;
  std::map<Ref, Value> values_;
  std::map<int, Source> sources_;
};

}  // namespace

std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs,
                             const std::optional<Value>& seed) {
  Builder& graph = output.builder();
  const auto elements = [](const Value& x) { return x.is_sparse() ? values(x) : x; };
  std::vector<Ref> wanted;
  for (const Value& input : inputs) {
    if (&input.builder() != &graph) throw ValueError("gradients: an input is of another graph");
    if (!input.dtype().is_float())
      throw TypeError("gradients: each input must be floating, but one is ", input.dtype());
    wanted.push_back(input.ref());
  }
  if (!output.dtype().is_float())
    throw TypeError("gradients: the output must be floating, but is ", output.dtype());
  const Value ones = ones_like(elements(output));
  const Value first = seed ? astype(ones * *seed, output.dtype()) : ones;
  if (first.type().shape != ones.type().shape)
    throw ValueError("gradients: the seed must broadcast to the shape of the output");

  const Draft& draft = graph.state().draft;
  const std::set<Ref> varying = varying_with(draft, {output.ref()}, wanted);
  Propagation propagation(draft, varying, [&](Ref ref) { return Value(graph, ref); });
  const SharedNumbers shared(graph);
  if (varying.count(output.ref()) != 0) propagation.add(output.ref(), first);
  propagation.run();
  std::vector<Value> results;
  for (const Value& input : inputs) {
    const std::optional<Value> gradient = propagation.gradient(input.ref());
    results.push_back(gradient ? *gradient : zeros_like(elements(input)));
  }
  return results;
}

Backward backward(const Graph& forward, const std::vector<int>& wanted,
                  const std::optional<std::vector<int>>& seeded) {
  return Derivation(forward).derive(wanted, seeded);
}

}  // namespace tulle::topi::graph
