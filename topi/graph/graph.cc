#include "tulle/topi/graph/graph.h"

#include "graph/draft.h"

namespace tulle::topi::graph {

Graph::Graph(const std::vector<Type>& inputs, const std::vector<Node>& nodes,
             const std::vector<Ref>& outputs) {
  Draft draft;
  for (const Type& type : inputs) draft.add_input(type);
  for (const Node& node : nodes)
    draft.add_node(find_operator(node.name), node.operands, node.attributes);
  contents_ = draft.graph(outputs).contents_;
}

int Graph::input_count() const { return static_cast<int>(contents_->draft.inputs().size()); }
int Graph::node_count() const { return static_cast<int>(contents_->draft.nodes().size()); }
const Node& Graph::node(int position) const { return contents_->draft.nodes().at(position).node; }

int Graph::result_count(int node) const {
  return static_cast<int>(contents_->draft.nodes().at(node).inference->types.size());
}

const std::vector<Ref>& Graph::outputs() const { return contents_->outputs; }
const Type& Graph::type(Ref value) const { return contents_->draft.type(value); }
std::optional<Pattern> Graph::pattern(Ref value) const { return contents_->draft.pattern(value); }
const std::string& Graph::key() const { return contents_->key; }

std::pair<Graph, std::vector<int>> Graph::pruned(const std::vector<Ref>& outputs) const {
  const Draft& old = contents_->draft;
  for (const Ref output : outputs) old.type(output);
  const std::vector<bool> live = old.live(outputs);
  std::vector<bool> is_used(input_count());
  const auto mark = [&](const std::vector<Ref>& refs) {
    for (const Ref ref : refs) {
      if (ref.is_input()) is_used[ref.position] = true;
    }
  };
  mark(outputs);
  for (int position = 0; position < node_count(); ++position) {
    if (live[position]) mark(node(position).operands);
  }

  Draft draft;
  std::vector<int> used;
  std::vector<Ref> inputs(input_count());
  std::vector<int> nodes(node_count());
  const auto moved = [&](std::vector<Ref> refs) {
    for (Ref& ref : refs)
      ref = ref.is_input() ? inputs[ref.position] : Ref{nodes[ref.node], ref.position};
    return refs;
  };
  for (int position = 0; position < input_count(); ++position) {
    if (!is_used[position]) continue;
    inputs[position] = draft.add_input(old.inputs()[position]);
    used.push_back(position);
  }
  for (int position = 0; position < node_count(); ++position) {
    const auto& [own, op, inference, pattern] = old.nodes()[position];
    if (live[position]) nodes[position] = draft.add_node(*op, moved(own.operands), own.attributes);
  }
  return {draft.graph(moved(outputs)), used};
}

Graph Graph::densely() const {
  std::optional<Draft> draft;
  std::vector<Ref> outputs = contents_->outputs;
  for (Ref& output : outputs) {
    if (!type(output).is_matrix()) continue;
    if (!draft) draft = contents_->draft;
    output = {draft->add_node(find_operator("values"), {output}, {}), 0};
  }
  return draft ? draft->graph(outputs) : *this;
}

}  // namespace tulle::topi::graph
