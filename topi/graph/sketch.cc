#include "graph/sketch.h"

#include <algorithm>
#include <set>

#include "graph/spelling.h"
#include "kernels/recent.h"
#include "tulle/te/values.h"

namespace tulle::topi::graph {
namespace {

// Of the variables in one length. Proofs about longer sums, as of many arrays joined, take too
// long.
constexpr size_t kMostTerms = 8;
// No rule makes a constant of a longer length because of its value.
constexpr int64_t kLongestTold = 128;

/// Follows the lengths of the inputs through the nodes.
class Sketcher {
 public:
  Sketcher(const Graph& graph, Sizes::Mode mode, std::vector<Order> orders)
      : graph_(graph), sizes_(mode), orders_(std::move(orders)) {
    orders_.resize(graph.input_count());
    for (int input = 0; input < graph.input_count(); ++input) {
      Lengths& shape = shapes_[{Ref::kInput, input}];
      for (const int64_t length : lengths_of(graph.type({Ref::kInput, input})))
        shape.push_back(sizes_.of_input(length));
    }
  }

  Sizes& sizes() { return sizes_; }
  Length& length(Ref value, int axis) { return shapes_.at(value).at(axis); }

  /// Through the nodes that the outputs or `others` need.
  void follow(std::vector<Ref> others = {}) {
    const Draft& draft = graph_.contents().draft;
    others.insert(others.end(), graph_.outputs().begin(), graph_.outputs().end());
    const std::vector<bool> needed = draft.live(others);
    const std::vector<bool> live = draft.live(graph_.outputs());
    for (int position = 0; position < graph_.node_count(); ++position) {
      if (!needed[position]) continue;
      Sketch::Step step = follow_node(position, draft.nodes()[position]);
      if (live[position]) steps_.push_back(std::move(step));
    }
  }

  /// Makes constants of the short axes of arrays, other than the first.
  void fix_short_lengths() {
    const auto counts_turns = [this](const Length& length) {
      return std::any_of(turns_.begin(), turns_.end(), [&](const Length& turns) {
        return sizes_.resolved(turns.size).same_as(sizes_.resolved(length.size));
      });
    };
    for (const auto& [value, shape] : shapes_) {
      for (size_t axis = 1; !graph_.type(value).is_matrix() && axis < shape.size(); ++axis) {
        if (shape[axis].value <= Sizes::kLongestShort && !counts_turns(shape[axis]))
          sizes_.fix(shape[axis]);
      }
    }
  }

  /// Whether each length is one of an input or a constant, and no rule has put a length into its
  /// step. The steps then hold for any values of the variables.
  bool only_passes_lengths_on() const {
    const auto is_bare = [this](const Length& length) {
      const Expr size = sizes_.resolved(length.size);
      const std::vector<Expr> variables = sizes_.variables_in(size);
      return variables.empty() || variables[0].same_as(size);
    };
    const auto is_its_node = [this](const Sketch::Step& step) {
      std::string own;
      std::string given;
      spell(own, step.attributes);
      spell(given, graph_.node(step.position).attributes);
      return step.lengths.empty() && own == given;
    };
    return std::all_of(steps_.begin(), steps_.end(), is_its_node) &&
           std::all_of(shapes_.begin(), shapes_.end(), [&](const auto& value) {
             return std::all_of(value.second.begin(), value.second.end(), is_bare);
           });
  }

  /// With `renames`, variables are numbered in the order in which they appear.
  Sketch finish(bool renames) {
    Sketch sketch{{}, std::move(steps_), graph_.outputs(), {}, {}};
    std::unordered_map<const void*, Expr> known;
    const auto settle = [&](const Expr& size) {
      return with_variables(sizes_.resolved(size), [&](const Expr& variable) {
        const auto [found, is_new] = known.try_emplace(variable.get(), variable);
        if (!is_new) return found->second;
        if (renames) {
          found->second = vouched_size_var(concat("n", sketch.variables.size()),
                                           typical_value(variable).value_or(1), Sizes::kLeastFree);
        }
        sketch.values.push_back(sizes_.value_of(variable));
        return sketch.variables.emplace_back(found->second);
      });
    };
    for (int input = 0; input < graph_.input_count(); ++input) {
      const Type& type = graph_.type({Ref::kInput, input});
      Shape sizes;
      for (const Length& each : shapes_[{Ref::kInput, input}]) sizes.push_back(settle(each.size));
      sketch.inputs.push_back({type.kind, type.dtype, sizes, orders_[input]});
    }
    for (Sketch::Step& step : sketch.steps) {
      for (Expr& size : step.lengths) size = settle(size);
    }
    std::set<std::string> listed;
    for (const Expr& condition : sizes_.conditions()) {
      if (sizes_.variables_in(condition).empty()) continue;
      const Expr settled = settle(condition);
      if (listed.insert(concat(settled)).second) sketch.conditions.push_back(settled);
    }
    return sketch;
  }

 private:
  Shape resolved(const Lengths& lengths) const {
    Shape shape;
    for (const Length& each : lengths) shape.push_back(sizes_.resolved(each.size));
    return shape;
  }

  bool is_stored(Ref value) const {
    if (value.is_input()) return orders_[value.position].empty();
    return graph_.node(value.node).name == "to_dense";
  }

  Sketch::Step follow_node(int position, const Draft::Entry& entry) {
    const auto& [node, op, inference, pattern] = entry;
    Sizing sizing{sizes_, {}, {}, node.attributes};
    for (const Ref operand : node.operands) {
      sizing.shapes.push_back(shapes_.at(operand));
      sizing.are_stored.push_back(is_stored(operand));
    }
    if (op->sizes != nullptr) op->sizes(sizing);
    turns_.insert(turns_.end(), sizing.turns.begin(), sizing.turns.end());

    std::vector<Defined> operands;
    for (const Ref operand : node.operands)
      operands.push_back(stand_in(graph_.type(operand), resolved(shapes_.at(operand))));
    Shape lengths;
    for (const Expr& size : sizing.lengths) lengths.push_back(sizes_.resolved(size));
    Ref result{position, 0};
    for (const Defined& value : op->define({op->name, operands, sizing.attributes, lengths, {}})) {
      const Shape sizes = sizes_of(value);
      Lengths& shape = shapes_[result];
      for (const int64_t length : lengths_of(graph_.type(result))) {
        shape.push_back({sizes[shape.size()], length});
        const bool is_unwieldy = sizes_.variables_in(shape.back().size).size() > kMostTerms;
        if (length < Sizes::kLeastFree || (is_unwieldy && sizes_.is_checked()))
          sizes_.fix(shape.back());
      }
      ++result.position;
    }
    return {position, op, node.operands, std::move(sizing.attributes), lengths};
  }

  const Graph& graph_;
  Sizes sizes_;
  std::vector<Order> orders_;
  std::map<Ref, Lengths> shapes_;
  Lengths turns_;
  std::vector<Sketch::Step> steps_;
};

void spell_sizes(std::string& bytes, const Shape& sizes) {
  spell(bytes, static_cast<int64_t>(sizes.size()));
  for (const Expr& size : sizes) spell(bytes, std::string_view(concat(size)));
}

/// Spells a graph, with only the class of each long length.
std::string outline_of(const Graph& graph, const std::vector<Order>& orders) {
  std::string bytes;
  spell(bytes, graph.input_count());
  for (Type type : graph.contents().draft.inputs()) {
    const auto blur = [](int64_t& n) { n = n > kLongestTold ? -Sizes::class_of(n) : n; };
    std::for_each(type.shape.begin(), type.shape.end(), blur);
    blur(type.entries);
    spell(bytes, type);
  }
  spell(bytes, orders);
  spell(bytes, graph.outputs());
  for (const Draft::Entry& entry : graph.contents().draft.nodes()) {
    spell(bytes, std::string_view(entry.node.name));
    spell(bytes, entry.node.operands);
    spell(bytes, entry.node.attributes);
  }
  return bytes;
}

/// The sketch for another graph of its outline, if that has the same constants and equal lengths.
std::optional<Sketch> with_lengths_of(const Graph& graph, Sketch sketch) {
  std::unordered_map<const void*, int64_t> values;
  for (int input = 0; input < graph.input_count(); ++input) {
    const runtime::Shape lengths = lengths_of(graph.type({Ref::kInput, input}));
    for (size_t d = 0; d < lengths.size(); ++d) {
      const Expr& size = sketch.inputs[input].sizes[d];
      const int64_t earlier = values.try_emplace(size.get(), lengths[d]).first->second;
      if (constant_value(size).value_or(earlier) != lengths[d]) return {};
    }
  }
  for (size_t i = 0; i < sketch.variables.size(); ++i)
    sketch.values[i] = values.at(sketch.variables[i].get());
  return sketch;
}

}  // namespace

bool Sketch::takes_indices() const {
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step& step) { return step.op->takes_indices; });
}

std::string Sketch::key() const {
  std::string bytes;
  spell(bytes, static_cast<int64_t>(inputs.size()));
  for (const auto& [kind, dtype, sizes, order, panels, name] : inputs) {
    spell(bytes, std::string_view(name));
    spell(bytes, Type{kind, {order.begin(), order.end()}, dtype});
    spell_sizes(bytes, sizes);
    spell(bytes, int64_t{panels.axis});
    spell(bytes, panels.width);
  }
  spell(bytes, static_cast<int64_t>(steps.size()));
  for (const auto& [position, op, operands, attributes, lengths] : steps) {
    spell(bytes, position);
    spell(bytes, std::string_view(op->name));
    spell(bytes, operands);
    spell(bytes, attributes);
    spell_sizes(bytes, lengths);
  }
  spell(bytes, outputs);
  spell_sizes(bytes, conditions);
  for (const Expr& variable : variables) spell(bytes, typical_value(variable).value_or(0));
  return bytes;
}

Sketch sketch_for_calls(const Graph& graph, const std::vector<Order>& orders) {
  const auto derive = [&] {
    Sketcher sketcher(graph, Sizes::Mode::kChecked, orders);
    sketcher.follow();
    sketcher.fix_short_lengths();
    const bool is_general = sketcher.only_passes_lengths_on();
    return std::pair(sketcher.finish(true), is_general);
  };
  // Each mini-batch has lengths of its own, and following the nodes would cost as much as they do.
  thread_local Recent<std::shared_ptr<const Sketch>> general(256);
  std::optional<Sketch> own;
  const auto earlier = general.get(outline_of(graph, orders), [&] {
    auto [sketch, is_general] = derive();
    own = std::move(sketch);
    return is_general ? std::make_shared<const Sketch>(*own) : nullptr;
  });
  if (!own && earlier != nullptr) own = with_lengths_of(graph, *earlier);
  return own ? std::move(*own) : derive().first;
}

Sketch sketch_for_module(const Graph& graph, const std::vector<NamedAxis>& free,
                         const std::vector<std::pair<Ref, int>>& read, bool may_fix) {
  Sketcher sketcher(graph, Sizes::Mode::kUnchecked, {});
  Sizes& sizes = sketcher.sizes();
  std::map<std::string, Length> variables;
  for (const auto& [input, axis, name, typical] : free) {
    Length& length = sketcher.length({Ref::kInput, input}, axis);
    const auto [known, is_new] = variables.try_emplace(name, length);
    if (is_new) known->second = sizes.variable(name, length.value, typical);
    if (length.value <= 1 || length.value != known->second.value) {
      throw ValueError("the example's free axes '", name,
                       "' must have one length, above 1, but one has ", length.value);
    }
    length = known->second;
  }
  std::vector<Ref> holders;
  if (!free.empty()) {
    for (const auto& [value, axis] : read) holders.push_back(value);
  }
  // A model that computes its shapes may rely on a value for its lengths alone, or on its being
  // empty. What such a value needs of the free axes must hold too.
  for (int node = 0; may_fix && node < graph.node_count(); ++node) holders.push_back({node, 0});
  sketcher.follow(holders);
  for (size_t i = 0; !free.empty() && i < read.size(); ++i)
    sizes.fix(sketcher.length(read[i].first, read[i].second));
  for (const auto& [name, length] : variables) {
    if (!may_fix && sizes.variables_in(length.size).empty())
      throw ValueError("an operator, such as a slice, needs to know the ", name, " size");
  }
  return sketcher.finish(false);
}

}  // namespace tulle::topi::graph
