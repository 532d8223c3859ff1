// A graph with variables for its lengths: all that its code depends on, but for the matrices'
// parts.
#pragma once

#include "graph/draft.h"

namespace tulle::topi::graph {

/// The axes of an array that is compact once they are taken in this order. Empty for row-major.
using Order = std::vector<int>;

/// How a matrix lies in memory if one of its axes is cut into pieces of `width`, which are
/// innermost. A width of 0 leaves it whole.
struct Panels {
  int axis = 0;
  int64_t width = 0;
};

struct Sketch {
  struct Input {
    Type::Kind kind;
    DataType dtype;
    /// As Sizing::shapes has them.
    Shape sizes;
    Order order;
    Panels panels = {};
    /// Empty for one that is called by its position.
    std::string name = {};
  };

  /// A node that the outputs need. It keeps its position.
  struct Step {
    int position;
    const Operator* op;
    std::vector<Ref> operands;
    Attributes attributes;
    Shape lengths;
  };

  std::vector<Input> inputs;
  std::vector<Step> steps;
  std::vector<Ref> outputs;
  /// Those that the sizes mention, and their values in the graph.
  std::vector<Expr> variables;
  std::vector<int64_t> values;
  /// What the variables of a module must satisfy.
  std::vector<Expr> conditions = {};

  /// Whether a definition uses elements as subscripts. Shapes keep all others in range, and a
  /// matrix was checked when it was made.
  bool takes_indices() const;
  /// Spells all but `values`.
  std::string key() const;
};

/// For a function that is passed its variables. Which lengths those are depends on the graph alone,
/// so that a call gives the same bits whatever ran before it.
Sketch sketch_for_calls(const Graph& graph, const std::vector<Order>& orders);

/// An axis of an input, as a variable of that name.
struct NamedAxis {
  int input;
  int axis;
  std::string name;
  int64_t typical;
};

/// For a module, in which only `free` are variables. `read` are the values and their axes whose
/// lengths the graph holds as numbers. Unless it `may_fix` one, it throws ValueError if a free axis
/// must be a constant.
Sketch sketch_for_module(const Graph& graph, const std::vector<NamedAxis>& free,
                         const std::vector<std::pair<Ref, int>>& read, bool may_fix);

}  // namespace tulle::topi::graph
