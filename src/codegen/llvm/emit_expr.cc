#include <dmlc/logging.h>

#include "codegen/llvm/emitter.h"
#include "ir/patterns.h"

namespace tulle::codegen {

using ir::as;
using ir::BinaryOp;
using llvm::Value;

void Emitter::remember(const Expr& expr, Value* value) {
  // This may replace a stale load of an outer scope, which is then forgotten with this one.
  known_.insert_or_assign(expr, Known{value, memory_version_, {}});
  learned_.push_back(expr);
}

Value* Emitter::emit(const Expr& expr) {
  if (const auto* constant = as<ir::Constant>(expr)) return arithmetic_.constant(*constant);
  const auto found = known_.find(expr);
  if (found != known_.end() &&
      (!expr->reads_memory || found->second.memory_version == memory_version_)) {
    return found->second.value;
  }
  Value* value = emit_new(expr);
  remember(expr, value);
  return value;
}

Value* Emitter::emit_new(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  switch (expr->kind) {
    case ir::ExprKind::kCast:
      if (Value* pair = saturated_pair(*as<ir::Cast>(expr))) return pair;
      return cast(expr.type(), args[0]);
    case ir::ExprKind::kBinary: return binary(*as<ir::Binary>(expr));
    case ir::ExprKind::kSelect: return select(*as<ir::Select>(expr));
    case ir::ExprKind::kCall: {
      llvm::SmallVector<Value*, 2> values;
      for (const Expr& arg : args) values.push_back(emit(arg));
      return arithmetic_.call(as<ir::Call>(expr)->intrinsic, args[0].type(), values);
    }
    case ir::ExprKind::kLoad: return load(*as<ir::Load>(expr));
    case ir::ExprKind::kRamp: return ramp(*as<ir::Ramp>(expr));
    case ir::ExprKind::kBroadcast: return arithmetic_.splat(emit(args[0]), expr.type().lanes);
    case ir::ExprKind::kShuffle: return shuffle(*as<ir::Shuffle>(expr));
    case ir::ExprKind::kConstant:
    case ir::ExprKind::kVariable:
    case ir::ExprKind::kReduce: break;
  }
  LOG(FATAL) << kernel_.name << " gives no value to " << expr;
  return nullptr;
}

Value* Emitter::cast(DataType type, const Expr& value) {
  const auto* indices = as<ir::Ramp>(value);
  if (indices == nullptr || !type.is_integer() || type.bits >= value.type().bits)
    return arithmetic_.cast(type, value.type(), emit(value));
  // Narrowing the ends of a ramp spares the wide vector, and the shuffles that would pack it.
  const auto narrowed = [&](const Expr& part) { return ir::Cast::make(type.element(), part); };
  return emit(ir::Ramp::make(narrowed(indices->base()), narrowed(indices->stride()), type.lanes));
}

Value* Emitter::binary(const ir::Binary& node) {
  if (Value* fused = multiply_add(node)) return fused;
  if (Value* sums = dot_product(node)) return sums;
  if (Value* mask = tail_mask(node)) return mask;
  Value* a = emit(node.a());
  return arithmetic_.binary(node.op, node.a().type(), a, emit(node.b()));
}

/// Null unless the node adds or subtracts a floating product.
Value* Emitter::multiply_add(const ir::Binary& node) {
  const std::optional<ir::MultiplyAdd> form = ir::as_multiply_add(node);
  if (!form) return nullptr;
  Value* addend = emit(form->addend);
  Value* x = emit(form->x);
  Value* y = emit(form->y);
  if (form->negates_product) x = b_.CreateFNeg(x);
  if (form->negates_addend) addend = b_.CreateFNeg(addend);
  return b_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x->getType()}, {x, y, addend});
}

/// Null unless the node compares consecutive indices with one bound. Counting the lanes that pass
/// takes one narrow comparison, where the indices themselves fill several registers.
Value* Emitter::tail_mask(const ir::Binary& node) {
  if (node.op != BinaryOp::kLt && node.op != BinaryOp::kLe) return nullptr;
  const auto* indices = as<ir::Ramp>(node.a());
  const auto* bound = as<ir::Broadcast>(node.b());
  if (indices == nullptr || bound == nullptr || !indices->type.is_index() ||
      !ir::is_integer(indices->stride(), 1)) {
    return nullptr;
  }
  namespace id = llvm::Intrinsic;
  const int lanes = node.type.lanes;
  Value* first = emit(indices->base());
  // The bound may come from an array, and be any int64.
  Value* room = b_.CreateBinaryIntrinsic(id::ssub_sat, emit(bound->value()), first);
  room = b_.CreateBinaryIntrinsic(id::smax, room, b_.getInt64(-1));
  room = b_.CreateBinaryIntrinsic(id::smin, room, b_.getInt64(lanes));
  const DataType narrow = DataType::signed_int(32).with_lanes(lanes);
  return arithmetic_.binary(node.op, narrow, arithmetic_.lane_numbers(narrow),
                            arithmetic_.splat(b_.CreateTrunc(room, b_.getInt32Ty()), lanes));
}

Value* Emitter::select(const ir::Select& node) {
  Value* condition = emit(node.condition());
  const bool reads_memory = node.if_true()->reads_memory || node.if_false()->reads_memory;
  if (node.condition().type().is_vector() || !reads_memory) {
    Value* if_true = emit(node.if_true());
    return b_.CreateSelect(condition, if_true, emit(node.if_false()));
  }
  llvm::SmallVector<std::pair<Value*, llvm::BasicBlock*>, 2> arms;
  const auto emit_arm = [&](const Expr& arm) {
    Value* value = emit(arm);
    arms.emplace_back(value, b_.GetInsertBlock());
  };
  branch(condition, [&] { emit_arm(node.if_true()); }, [&] { emit_arm(node.if_false()); });
  llvm::PHINode* chosen = b_.CreatePHI(arithmetic_.register_type(node.type), 2);
  for (const auto& [value, block] : arms) chosen->addIncoming(value, block);
  return chosen;
}

Value* Emitter::ramp(const ir::Ramp& node) {
  Value* base = arithmetic_.splat(emit(node.base()), node.type.lanes);
  Value* stride = arithmetic_.splat(emit(node.stride()), node.type.lanes);
  return b_.CreateAdd(base, b_.CreateMul(stride, arithmetic_.lane_numbers(node.type)));
}

Value* Emitter::shuffle(const ir::Shuffle& node) {
  const int lanes = node.args[0].type().lanes;
  llvm::SmallVector<int> picks;
  for (const int pick : node.picks) {
    picks.push_back(pick < lanes ? pick : pick - lanes + padded_lanes(lanes));
  }
  picks.resize(padded_lanes(node.type.lanes), picks.back());
  Value* a = emit(node.args[0]);
  return b_.CreateShuffleVector(a, emit(node.args[1]), picks);
}

}  // namespace tulle::codegen
