// Forms of expression that both code generators look for.
#pragma once

#include <optional>

#include "ir/nodes.h"

namespace tulle::ir {

inline const Expr& without_broadcast(const Expr& expr) {
  return as<Broadcast>(expr) != nullptr ? expr->args[0] : expr;
}

/// x · y + addend, in which one of the two terms may be negated.
struct MultiplyAdd {
  Expr x;
  Expr y;
  Expr addend;
  bool negates_product;
  bool negates_addend;
};

/// Empty unless the node adds or subtracts a product of float32 or float64. Narrower floats are
/// rounded after each operation.
inline std::optional<MultiplyAdd> as_multiply_add(const Binary& node) {
  const bool subtracts = node.op == BinaryOp::kSub;
  if (!node.type.is_float() || node.type.bits < 32) return std::nullopt;
  if (node.op != BinaryOp::kAdd && !subtracts) return std::nullopt;
  if (const Binary* right = as_binary(node.b(), BinaryOp::kMul))
    return MultiplyAdd{right->a(), right->b(), node.a(), subtracts, false};
  if (const Binary* left = as_binary(node.a(), BinaryOp::kMul))
    return MultiplyAdd{left->a(), left->b(), node.b(), false, subtracts};
  return std::nullopt;
}

}  // namespace tulle::ir
