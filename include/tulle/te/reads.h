// How a compute reads other tensors, for those who choose its schedule.
#pragma once

#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

/// A compute's output axes, then its reduction axes. Below, an axis is a position in this list.
std::vector<Axis> all_axes(const Operation& op);

struct Subscript {
  /// The axis that the subscript is, or -1 if it is anything else.
  int axis = -1;
  /// The axes that it mentions.
  std::vector<int> mentions;
  /// Those with each of whose steps it moves by one.
  std::vector<int> steps_with;
  /// The axes in it, each as often as it stands there, written out as a tree.
  std::vector<int> leaves;
};

struct Read {
  Tensor tensor;
  std::vector<Subscript> subscripts;
  /// How often it stands in the compute, written out as a tree.
  int64_t copies = 0;
  /// Whether the bounds of a reduction axis make it.
  bool is_bound = false;
};

/// Each different element that one point of a compute reads. Empty for other operations.
std::vector<Read> reads_of(const Operation& op);

/// The size of a compute's expressions, written out as trees.
int64_t node_count(const Operation& op);

/// Whether an expression is made of constants and vars alone, with no axis and no element.
bool is_size(const Expr& expr);

/// Whether the bounds of one of a compute's reduction axes mention `axis`.
bool bounds_another(const Operation& op, const Axis& axis);

/// Whether a compute compares `axis` with a size, as one with borders along it does.
bool compares(const Operation& op, const Axis& axis);

/// The work of one point of a compute, apart from reading, in additions.
int64_t arithmetic_cost(const Operation& op);

/// Sizes whose product is `size`, none of them a product itself.
std::vector<Expr> factors_of(const Expr& size);

}  // namespace tulle
