// Index notation on sparse and dense operands. docs/einsum.md gives its meaning.
#pragma once

#include "tulle/topi/graph/run.h"
#include "tulle/topi/semiring.h"
#include "tulle/topi/sparse_tensor.h"

namespace tulle::topi {

struct EinsumOptions {
  enum class Output : uint8_t { kUsual, kDense, kSparse };

  Semiring semiring;
  Output output = Output::kUsual;
  /// Whether the result keeps what the mask does not select.
  bool complement = false;
  /// For a product of two sparse matrices or vectors: each row keeps its so many largest entries.
  std::optional<int64_t> top_k;
};

using DenseOrSparse = std::variant<runtime::NDArray, SparseTensor>;

/// `mask` has the result's shape, and is of bool if it is dense. Throws ValueError or TypeError for
/// operands that do not fit, and MemoryError for a result that does not.
DenseOrSparse einsum(const std::string& subscripts, const std::vector<DenseOrSparse>& operands,
                     const EinsumOptions& options = {},
                     const std::optional<DenseOrSparse>& mask = {});

namespace graph {

/// An array of a graph, a sparse tensor, or the pattern of one with a vector of other values.
struct Indexed {
  std::optional<SparseTensor> tensor;
  std::optional<Value> values;
  /// Whether its last axis has no subscript, and only tells apart the terms of one element.
  bool has_parallel_terms = false;
};

struct Expression {
  std::string subscripts;
  std::vector<Indexed> operands;
  EinsumOptions options = {};
  std::optional<Indexed> mask = {};
  /// Gives the elements of a value now, for a graph that runs just once. Without it, sparse factors
  /// that meet such values keep a list of their terms.
  std::function<runtime::NDArray(const Value&)> evaluate = {};
  /// Whether the graph will be differentiated, so that `evaluate` may give only a mask.
  bool needs_gradients = false;
};

/// Records what reads the graph's values, and works out the patterns and all else at once. The last
/// level of a sparse result of rank 2 is that matrix.
Indexed einsum(Builder& graph, const Expression& expression);

/// The stages that `einsum` would begin with, for people. It runs none.
std::string explain(const Expression& expression);

}  // namespace graph
}  // namespace tulle::topi
