// From a sketch to one definition.
#pragma once

#include "graph/sketch.h"
#include "kernels/launcher.h"

namespace tulle::topi::graph {

/// A demand on one of the graph's inputs.
struct InputDemand {
  int input;
  Demand demand;
};

/// What the matrices answer: a part for each demand.
struct Parts {
  const std::vector<InputDemand>& demands;
  std::vector<Part> answers;

  /// Spells all that a definition depends on.
  std::string recipes() const;
};

class Definition {
 public:
  /// Without `parts`, it only finds the demands. A number in `numbers`, which has an item for each
  /// input or none, is a constant.
  Definition(const Sketch& sketch, const Target& target, const Parts* parts,
             const std::vector<std::optional<runtime::Value>>& numbers = {});

  /// In the order of `part_arguments`.
  std::vector<InputDemand> demands() const;

  /// For each input, its parameter. A matrix and a constant have none.
  const std::vector<std::optional<tulle::Argument>>& input_arguments() const { return arguments_; }
  /// The placeholders for the arrays of the parts.
  std::vector<Tensor> part_arguments() const;
  /// Each is a tensor of its own: for a sparse output, its values.
  const std::vector<Tensor>& outputs() const { return outputs_; }

  /// The parameters are `first`, then the arrays of the parts, and then the outputs.
  Kernel kernel(const std::string& name, std::vector<tulle::Argument> first) const;

 private:
  Defined define_input(int position, const Sketch::Input& input, const Parts* parts,
                       const std::optional<runtime::Value>& number);

  std::vector<std::optional<tulle::Argument>> arguments_;
  std::map<int, std::shared_ptr<InputMatrix>> sources_;
  std::vector<Tensor> outputs_;
};

/// A number of `dtype`, or of the wide type that passes it to a function.
Expr number_constant(DataType dtype, const runtime::Value& number);

}  // namespace tulle::topi::graph
