// Running totals along an axis, as parallel loops that combine in a fixed order.
#pragma once

#include <functional>
#include <vector>

#include "tulle/base/target.h"
#include "tulle/te/extern.h"

namespace tulle::topi {

/// An inclusive scan of each line along `axis`. Each element is read before its total is emitted,
/// and never after unless there is an `agree`, so a scan without one may work in place.
struct Prefix {
  /// What a run of elements comes to.
  using State = std::vector<Expr>;
  using Subscripts = std::vector<Expr>;

  Shape shape;
  int axis = 0;
  std::function<State(const Subscripts&)> element;
  /// Associative. It need not commute, nor have an identity.
  std::function<State(const State& earlier, const State& later)> combine;
  /// Stores the total of a line up to and including an element.
  std::function<void(const Subscripts&, const State&)> emit;
  /// For a `combine` that overflow or cancellation can make far from associative: whether two
  /// totals that end with the element `last` are as good as each other. Where the total of a chunk
  /// is not that of its elements taken one by one, the line is scanned again without chunks.
  std::function<Expr(const State&, const State&, const State& last)> agree;
  /// Whether `element` and `emit` convert short floats, which costs far less in vectors.
  bool converts = false;
};

/// Lines that are too few to occupy a device of this kind are cut into chunks: the chunks are
/// totalled, the totals are scanned, and each chunk starts from the total before it. The loops are
/// right on any target.
void scan_lines(StmtBuilder& builder, const Prefix& prefix, Target::Kind device);

/// Replaces each element of a vector of integers by the sum of those before it.
void exclusive_sum(StmtBuilder& builder, const Tensor& counts, Target::Kind device);

}  // namespace tulle::topi
