// The widening dot product: a sum of products of narrow integers in an int32, which many processors
// compute with one instruction. It is a form of ordinary nodes, so it has their meaning everywhere.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/nodes.h"

namespace tulle::ir {

/// addend + Σ int32(a[i]) · int32(b[i]), with four terms of 8-bit factors, or two of factors that
/// an int16 holds. All of `a` have one type, and so do all of `b`.
struct DotProduct {
  /// May be undefined.
  Expr addend;
  std::vector<Expr> a;
  std::vector<Expr> b;
  /// Whether the sums of terms 0 and 1, and of 2 and 3, are each clamped to the range of int16.
  bool saturates = false;

  bool is_of_bytes() const { return a.size() == 4 || saturates; }
};

std::optional<DotProduct> as_dot_product(const Binary& node);
/// One pair of products of bytes that saturates, and is left as an int16.
std::optional<DotProduct> as_dot_product(const Cast& node);
bool any_dot_product(const Expr& expr, const std::function<bool(const DotProduct&)>& predicate);

/// One load of all the `factors`, if those of each lane lie side by side and the lanes follow each
/// other. If all lanes are alike, it has only the factors of one. Otherwise it is undefined.
Expr adjacent_factors(const std::vector<Expr>& factors);

}  // namespace tulle::ir
