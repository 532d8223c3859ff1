// What takes the place of the sum and the product in index notation.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

struct Arithmetic;

/// A cheap shared handle.
class Semiring {
 public:
  /// Such as `maximum`, or a call of `reduce`.
  using Reduce = std::function<Expr(const Expr& value, const Axis& axis)>;
  using Combine = std::function<Expr(const Expr&, const Expr&)>;

  /// "plus_times", "min_plus", "max_plus", "max_times", "max_min" or "or_and". Throws ValueError
  /// for any other.
  explicit Semiring(const std::string& name);
  Semiring() : Semiring("plus_times") {}
  /// `combine` makes a term of its factors, from left to right. Both are called once for each type,
  /// and must give that type.
  Semiring(Reduce reduce, Combine combine);

  /// Empty for one of your own.
  const std::string& name() const;
  /// Its formulas for operands that promote to `type`. They live as long as it does.
  const Arithmetic& arithmetic(DataType type) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace tulle::topi
