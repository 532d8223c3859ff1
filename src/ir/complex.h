// Complex values as pairs of real ones.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/nodes.h"

namespace tulle::ir {

struct Pair {
  Expr real;
  /// Undefined for a value that is real by its form, which then meets no infinity in a product.
  Expr imaginary;

  Expr imaginary_or_zero() const;
};

/// Turns the arithmetic of complex values, scalar or vector, into that of their parts.
class Splitter {
 public:
  /// `leaf` gives the parts of a complex variable or load, and `plain` sees each real operand.
  Splitter(std::function<Pair(const Expr&)> leaf, std::function<Expr(const Expr&)> plain)
      : leaf_(std::move(leaf)), plain_(std::move(plain)) {}

  /// Of a complex expression.
  const Pair& parts(const Expr& expr);

 private:
  Pair split(const Expr& expr);
  Pair binary(const Binary& node);
  /// `addend` plus the product, in the order that makes multiply-adds.
  Pair product(const Binary& node, const Pair& addend);

  std::function<Pair(const Expr&)> leaf_;
  std::function<Expr(const Expr&)> plain_;
  std::unordered_map<Expr, Pair, ExprHash, ExprEqual> known_;
};

/// The parts of a complex scalar, with calls of `real` and `imag` around its variables and loads.
Pair parts_of(const Expr& expr);

}  // namespace tulle::ir
