#include "lower/frame.h"

#include "ir/analyzer.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::BinaryOp;
using Op = plan::Expr::Op;

std::optional<Op> plan_op(const ir::Binary& binary) {
  if (binary.a().type().is_bool()) {
    if (binary.op == BinaryOp::kAnd) return Op::kAnd;
    if (binary.op == BinaryOp::kOr) return Op::kOr;
    return binary.op == BinaryOp::kXor ? std::optional(Op::kNe) : std::nullopt;
  }
  // Integer elements wrap, and the plan's arithmetic does not.
  if (!binary.a().type().is_index()) return std::nullopt;
  switch (binary.op) {
    case BinaryOp::kAdd: return Op::kAdd;
    case BinaryOp::kSub: return Op::kSub;
    case BinaryOp::kMul: return Op::kMul;
    case BinaryOp::kDiv: return Op::kDiv;
    case BinaryOp::kMod: return Op::kMod;
    case BinaryOp::kMin: return Op::kMin;
    case BinaryOp::kMax: return Op::kMax;
    case BinaryOp::kEq: return Op::kEq;
    case BinaryOp::kNe: return Op::kNe;
    case BinaryOp::kLt: return Op::kLt;
    case BinaryOp::kLe: return Op::kLe;
    default: return std::nullopt;
  }
}

}  // namespace

Frame::Frame() { bind(ir::thread_count_variable(), plan::kThreadCountSlot); }

plan::Slot Frame::add_slots(int count) {
  size_ += count;
  return size_ - count;
}

std::optional<plan::Expr> Frame::translate(const Expr& expr) const {
  if (expr->reads_memory || expr.type().is_inexact() || expr.type().is_vector())
    return std::nullopt;
  if (const std::optional<int64_t> value = ir::as_integer(expr)) return number(*value);
  if (as<ir::Variable>(expr) != nullptr)
    return has(expr) ? std::optional(read_slot(slot_of(expr))) : std::nullopt;
  if (as<ir::Cast>(expr) != nullptr)
    return expr.type().bits == 64 ? translate(expr->args[0]) : std::nullopt;

  std::optional<Op> op;
  if (const auto* binary = as<ir::Binary>(expr)) op = plan_op(*binary);
  if (as<ir::Select>(expr) != nullptr) op = Op::kSelect;
  if (!op) return std::nullopt;
  plan::Expr result{*op};
  for (const Expr& arg : expr->args) {
    std::optional<plan::Expr> operand = translate(arg);
    if (!operand) return std::nullopt;
    result.args.push_back(std::move(*operand));
  }
  return result;
}

}  // namespace tulle::lowering
