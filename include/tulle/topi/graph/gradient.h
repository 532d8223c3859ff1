// Reverse-mode gradients. They are made of ordinary operators, and so have gradients in turn.
//
// The gradient of a sparse value is a vector, with an element for each of its entries. Each
// function throws TypeError if an operator on the way has no gradient.
#pragma once

#include "tulle/topi/graph/builder.h"

namespace tulle::topi::graph {

/// For each of `inputs`, the gradient of the sum of `output`, or of `output * seed`. Both are
/// floating.
std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs,
                             const std::optional<Value>& seed = {});

/// The backward pass as a graph of its own, for a framework that runs it later.
struct Backward {
  /// What an input of `graph` is: an input or an output of the forward graph, that output's
  /// gradient, or a number.
  struct Source {
    enum class Kind : uint8_t { kInput, kOutput, kGradient, kNumber };

    Kind kind;
    int position = 0;
    runtime::Value number;
  };

  /// It computes again what it needs of the forward values, other than the outputs.
  Graph graph;
  std::vector<Source> sources;
  /// For each of its outputs, the forward input whose gradient that is.
  std::vector<int> targets;
  /// The forward outputs that vary with the inputs in question.
  std::vector<int> varying;
};

/// For the inputs `wanted`, from the gradients of the outputs `seeded`, by default all.
Backward backward(const Graph& forward, const std::vector<int>& wanted,
                  const std::optional<std::vector<int>>& seeded = {});

}  // namespace tulle::topi::graph
