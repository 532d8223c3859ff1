// The inputs and the nodes of a graph, with the types that follow from them.
#pragma once

#include <deque>

#include "graph/table.h"
#include "kernels/memo.h"

namespace tulle::topi::graph {

/// What an operator gives for operands of some types.
struct Inference {
  std::vector<Type> types;
  /// For a sparse result: which operand's pattern it has, and whether it turns that.
  int pattern_operand = -1;
  bool turns = false;
};

/// Stands for a value of this type in a definition. `sizes` are as Sizing::shapes has them.
Defined stand_in(const Type& type, const Shape& sizes);
/// The sizes of a value, as Sizing::shapes has them.
Shape sizes_of(const Defined& value);
runtime::Shape lengths_of(const Type& type);

class Draft {
 public:
  struct Entry {
    Node node;
    const Operator* op;
    std::shared_ptr<const Inference> inference;
    std::optional<Pattern> pattern;
  };

  /// With room for a small graph, which is then recorded without growing.
  Draft();

  Ref add_input(Type type);
  /// Checks the node, and returns its position.
  int add_node(const Operator& op, std::vector<Ref> operands, const Attributes& attributes);

  /// A reference to a type stays valid as the draft grows.
  const std::deque<Type>& inputs() const { return inputs_; }
  const std::vector<Entry>& nodes() const { return nodes_; }
  /// Throws ValueError if there is no such value.
  const Type& type(Ref value) const;
  std::optional<Pattern> pattern(Ref value) const;
  /// Whether `values` depend on each node.
  std::vector<bool> live(const std::vector<Ref>& values) const;

  /// Graphs that are equal share their contents, while those are recent.
  Graph graph(const std::vector<Ref>& outputs) const;

 private:
  std::deque<Type> inputs_;
  std::vector<Entry> nodes_;
  /// Spells the inputs and the nodes.
  std::string key_;
};

class Plan;

/// What a Graph is, and all that has been worked out for it.
struct Contents {
  Draft draft;
  std::vector<Ref> outputs;
  std::string key;
  /// By the target and the layouts of the operands.
  Memo<std::string, std::shared_ptr<const Plan>> plans = {};
};

struct Builder::State {
  Draft draft;
  std::vector<Operand> operands;
  /// The nodes by their spelling, so that equal ones are one.
  std::unordered_map<std::string, int> positions;
  /// The values and their axes whose lengths have been read as numbers.
  std::vector<std::pair<Ref, int>> read_lengths;
  /// While it is set, equal numbers are one input, by their spelling.
  std::optional<std::unordered_map<std::string, Ref>> shared_numbers;
};

}  // namespace tulle::topi::graph
