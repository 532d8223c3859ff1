#include <dmlc/logging.h>
#include <llvm/IR/MDBuilder.h>

#include <cstddef>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/register_tile.h"
#include "ir/patterns.h"

namespace tulle::codegen {
namespace {

using ir::as;
using llvm::Value;

bool starts_with_prefetch(const Stmt& stmt) {
  if (as<ir::Sequence>(stmt) == nullptr) return as<ir::Prefetch>(stmt) != nullptr;
  return !stmt->stmts.empty() && as<ir::Prefetch>(stmt->stmts[0]) != nullptr;
}
using runtime::KernelContext;

// A kernel runs on its caller's thread too, whose stack may be small.
constexpr int64_t kMaxStackArrayBytes = int64_t{16} << 10;
constexpr int64_t kMaxStackBytes = int64_t{64} << 10;
/// The most that a masked vector reaches past the end of a stack array.
constexpr int64_t kStackPaddingElements = 64;

constexpr int kMaxLanesCheckedApart = 8;

/// Names are there to make the "ll" text readable, and a user's may hold any bytes.
void suggest_name(Value* value, std::string name) {
  if (value->hasName() || llvm::isa<llvm::Constant>(value)) return;
  for (char& c : name) c = c > ' ' && c <= '~' ? c : '_';
  value->setName(name);
}

}  // namespace

Emitter::Emitter(const ir::Kernel& kernel, const Abilities& abilities, llvm::IRBuilder<>& builder,
                 Value* context)
    : kernel_(kernel),
      abilities_(abilities),
      b_(builder),
      arithmetic_(builder, abilities),
      context_(context),
      mutable_buffers_(ir::written_buffers(kernel.body)) {
  for (const ir::Kernel::Array& array : kernel.arrays) {
    if (array.aliased) mutable_buffers_.insert(array.buffer.get());
  }
}

void Emitter::bind(const Expr& variable, Value* value) {
  suggest_name(value, as<ir::Variable>(variable)->name);
  remember(variable, value);
}

void Emitter::bind(const ir::Buffer& buffer, Value* address) {
  suggest_name(address, buffer.name);
  storage_[&buffer] = Storage{address};
}

void Emitter::emit(const Stmt& stmt) {
  switch (stmt->kind) {
    case ir::StmtKind::kFor: {
      const auto* node = as<ir::For>(stmt);
      Value* begin = emit(node->begin());
      loop(node->variable, begin, emit(node->end()), node->body());
      break;
    }
    case ir::StmtKind::kIf: {
      const auto* node = as<ir::If>(stmt);
      Value* condition = emit(node->condition());
      llvm::BasicBlock* before = b_.GetInsertBlock();
      branch(condition, [&] { emit(node->then_case()); }, [&] { emit(node->else_case()); });
      // Prefetches are skipped only at the end of an array, so they belong on the straight path.
      if (starts_with_prefetch(node->then_case())) {
        before->getTerminator()->setMetadata(
            llvm::LLVMContext::MD_prof,
            llvm::MDBuilder(b_.getContext()).createLikelyBranchWeights());
      }
      break;
    }
    case ir::StmtKind::kSequence:
      for (const Stmt& child : stmt->stmts) emit(child);
      break;
    case ir::StmtKind::kWhile: while_loop(*as<ir::While>(stmt)); break;
    case ir::StmtKind::kLet: let(*as<ir::Let>(stmt)); break;
    case ir::StmtKind::kStore: store(*as<ir::Store>(stmt)); break;
    case ir::StmtKind::kAllocate: allocate(*as<ir::Allocate>(stmt)); break;
    case ir::StmtKind::kAssert: check(*as<ir::Assert>(stmt)); break;
    case ir::StmtKind::kPrefetch: prefetch(*as<ir::Prefetch>(stmt)); break;
    default: LOG(FATAL) << kernel_.name << " cannot run " << stmt;
  }
}

// ---------------------------------------------------------------------------------------------
// Control flow

llvm::BasicBlock* Emitter::new_block(const char* name) {
  llvm::BasicBlock* current = b_.GetInsertBlock();
  return llvm::BasicBlock::Create(b_.getContext(), name, current->getParent(),
                                  current->getNextNode());
}

void Emitter::branch(Value* condition, Action then_case, Action else_case) {
  llvm::BasicBlock* after = new_block("endif");
  llvm::BasicBlock* else_block = else_case ? new_block("else") : after;
  llvm::BasicBlock* then_block = new_block("then");
  b_.CreateCondBr(condition, then_block, else_block);
  for (const auto& [block, action] : {std::pair(then_block, then_case), {else_block, else_case}}) {
    if (!action) continue;
    const Scope scope(*this);
    b_.SetInsertPoint(block);
    action();
    b_.CreateBr(after);
  }
  b_.SetInsertPoint(after);
}

void Emitter::fail_if(Value* condition, int32_t code, Action prepare) {
  llvm::BasicBlock* passed = new_block("passed");
  llvm::BasicBlock* failed = new_block("failed");
  b_.CreateCondBr(condition, failed, passed,
                  llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights());
  b_.SetInsertPoint(failed);
  if (prepare) {
    const Scope scope(*this);
    prepare();
  }
  b_.CreateRet(b_.getInt32(code));
  b_.SetInsertPoint(passed);
}

void Emitter::loop(const Expr& variable, Value* begin, Value* end, const Stmt& body) {
  // The test comes last, so that loads in the body can be hoisted to behind the first one.
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* after = new_block("endfor");
  llvm::BasicBlock* head = new_block("for");
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), head, after);

  b_.SetInsertPoint(head);
  ++memory_version_;
  const Scope scope(*this);
  llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2);
  bind(variable, counter);
  emit(body);
  Value* next = b_.CreateNSWAdd(counter, b_.getInt64(1));
  counter->addIncoming(begin, before);
  counter->addIncoming(next, b_.GetInsertBlock());
  b_.CreateCondBr(b_.CreateICmpNE(next, end), head, after);
  b_.SetInsertPoint(after);
}

void Emitter::while_loop(const ir::While& node) {
  llvm::BasicBlock* after = new_block("endwhile");
  llvm::BasicBlock* body = new_block("do");
  llvm::BasicBlock* head = new_block("while");
  b_.CreateBr(head);

  b_.SetInsertPoint(head);
  ++memory_version_;
  const Scope scope(*this);
  b_.CreateCondBr(emit(node.condition()), body, after);
  b_.SetInsertPoint(body);
  emit(node.body());
  b_.CreateBr(head);
  b_.SetInsertPoint(after);
}

void Emitter::let(const ir::Let& node) {
  Value* value = emit(node.value());
  const Scope scope(*this);
  bind(node.variable, value);
  if (node.variable.type().is_vector() && !ir::reads_any(node.value(), mutable_buffers_)) {
    known_.at(node.variable).definition = node.value();
  }
  emit(node.body());
}

// ---------------------------------------------------------------------------------------------
// Checks

Value* Emitter::context_field(size_t offset) {
  return b_.CreateConstGEP1_64(b_.getInt8Ty(), context_, offset);
}

void Emitter::check(const ir::Assert& node) {
  int lanes = 1;
  for (const Expr& part : {node.value(), node.low(), node.high(), node.active()}) {
    lanes = std::max<int>(lanes, part.type().lanes);
  }
  // A gather loads a few coordinates one by one anyway, and comparing those costs less than a
  // vector load, a comparison and a move of its mask.
  if (lanes > 1 && lanes <= kMaxLanesCheckedApart &&
      ir::is_integer(ir::without_broadcast(node.active()), 1)) {
    for (int lane = 0; lane < lanes; ++lane) {
      const auto scalar = [&](const Expr& part) {
        LaneValues done;
        return lane_of(part, lane, done);
      };
      fail_if(out_of_range(node, 1, scalar), kernel_.messages.at(&node),
              [&] { report(node, b_.getInt32(1U << lane)); });
    }
    return;
  }
  const bool per_lane = node.active().type().is_vector();
  const auto test = [&] {
    Value* wrong = out_of_range(node, lanes, [this](const Expr& part) { return emit(part); });
    if (per_lane) wrong = b_.CreateLogicalAnd(emit(node.active()), wrong);
    Value* failed_lanes = arithmetic_.mask_bits(wrong, lanes);
    fail_if(b_.CreateIsNotNull(failed_lanes), kernel_.messages.at(&node),
            [&] { report(node, failed_lanes); });
  };
  if (per_lane || ir::is_integer(node.active(), 1)) {
    test();
  } else {
    branch(emit(node.active()), test);
  }
}

Value* Emitter::out_of_range(const ir::Assert& node, int lanes,
                             llvm::function_ref<Value*(const Expr&)> value_of) {
  namespace id = llvm::Intrinsic;
  const auto spread = [&](Value* value) { return arithmetic_.splat(value, lanes); };
  Value* value = value_of(node.value());
  Value* high = value_of(ir::without_broadcast(node.high()));
  if (!ir::is_integer(ir::without_broadcast(node.low()), 0)) {
    Value* below = b_.CreateICmpSLT(spread(value), spread(value_of(node.low())));
    return b_.CreateOr(below, b_.CreateICmpSGT(spread(value), spread(high)));
  }

  // Seen as unsigned, a negative value is beyond any count, so one comparison tests both ends.
  const auto number = [high](int64_t n) {
    return llvm::ConstantInt::getSigned(high->getType(), n);
  };
  Value* count = b_.CreateAdd(b_.CreateBinaryIntrinsic(id::smax, high, number(-1)), number(1));
  // A vector of narrow coordinates is compared as it was loaded, in fewer registers.
  if (auto* widened = llvm::dyn_cast<llvm::SExtInst>(value); widened != nullptr && lanes > 1) {
    value = widened->getOperand(0);
    const unsigned bits = value->getType()->getScalarSizeInBits();
    count = b_.CreateBinaryIntrinsic(id::umin, count, number(int64_t{1} << (bits - 1)));
    count = b_.CreateTrunc(count, count->getType()->getWithNewBitWidth(bits));
  }
  return b_.CreateICmpUGE(spread(value), spread(count));
}

void Emitter::report(const ir::Assert& node, Value* failed_lanes) {
  Value* first_lane = b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, failed_lanes, b_.getTrue());
  int hole = 0;
  for (const ir::Piece& piece : node.message()) {
    const auto* expr = std::get_if<Expr>(&piece);
    if (expr == nullptr) continue;
    CHECK_LT(hole, runtime::kMaxMessageValues);
    Value* value = emit(*expr);
    if (expr->type().is_vector()) value = b_.CreateExtractElement(value, first_lane);
    b_.CreateStore(arithmetic_.cast(DataType::index(), expr->type().element(), value),
                   context_field(offsetof(KernelContext, values) + sizeof(int64_t) * hole++));
  }
}

// ---------------------------------------------------------------------------------------------
// Allocation

llvm::AllocaInst* Emitter::stack_slot(llvm::Type* type, const ir::Buffer& buffer) {
  llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  suggest_name(slot, buffer.name);
  return slot;
}

void Emitter::allocate(const ir::Allocate& node) {
  CHECK_EQ(node.extents().size(), 1U) << node.buffer->name;
  const ir::Buffer& buffer = *node.buffer;
  const int64_t extent = ir::as_integer(node.extents()[0]).value_or(-1);
  const bool small = extent >= 0 && extent <= kMaxStackArrayBytes / buffer.dtype.bytes();
  const int64_t elements = small ? extent + kStackPaddingElements : 0;
  const int64_t bytes = elements * buffer.dtype.bytes();
  const int64_t outer_bytes = stack_bytes_;
  ++memory_version_;

  if (const std::optional<TileShape> tile = small ? register_tile(node) : std::nullopt) {
    Storage storage;
    storage.is_interleaved = sums_interleaved(node);
    for (const auto& [start, lanes] : *tile) {
      llvm::Type* type = arithmetic_.register_type(buffer.dtype.with_lanes(lanes));
      storage.registers[start] = stack_slot(type, buffer);
      // Otherwise a masked store would keep the old lanes alive around the enclosing loop.
      b_.CreateStore(llvm::Constant::getNullValue(type), storage.registers[start]);
    }
    storage_[&buffer] = std::move(storage);
    emit(node.body());
  } else if (small && outer_bytes + bytes <= kMaxStackBytes) {
    llvm::AllocaInst* array =
        stack_slot(llvm::ArrayType::get(arithmetic_.memory_type(buffer.dtype), elements), buffer);
    array->setAlignment(llvm::Align(Target::kCacheLineBytes));
    storage_[&buffer] = Storage{array, {}, elements, extent};
    // The markers let arrays that are never alive together share their stack space.
    stack_bytes_ += bytes;
    b_.CreateLifetimeStart(array);
    emit(node.body());
    b_.CreateLifetimeEnd(array);
    stack_bytes_ = outer_bytes;
  } else {
    allocate_on_heap(node);
  }
  storage_.erase(&buffer);
}

void Emitter::allocate_on_heap(const ir::Allocate& node) {
  llvm::Type* pointer = b_.getPtrTy();
  const auto call_runtime = [&](size_t field, llvm::Type* result, Value* argument) {
    auto* type = llvm::FunctionType::get(result, {pointer, argument->getType()}, false);
    return b_.CreateCall(type, b_.CreateLoad(pointer, context_field(field)), {context_, argument});
  };
  const int bytes = node.buffer->dtype.bytes();
  Value* extent =
      b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, emit(node.extents()[0]), b_.getInt64(0));
  fail_if(b_.CreateICmpSGT(extent, b_.getInt64(INT64_MAX / bytes)), runtime::kKernelOutOfMemory);
  llvm::CallInst* memory = call_runtime(offsetof(KernelContext, allocate), pointer,
                                        b_.CreateMul(extent, b_.getInt64(bytes)));
  memory->addRetAttr(llvm::Attribute::NoAlias);
  memory->addRetAttr(
      llvm::Attribute::getWithAlignment(b_.getContext(), llvm::Align(Target::kCacheLineBytes)));
  fail_if(b_.CreateIsNull(memory), runtime::kKernelOutOfMemory);
  bind(*node.buffer, memory);
  emit(node.body());
  call_runtime(offsetof(KernelContext, release), b_.getVoidTy(), memory);
}

}  // namespace tulle::codegen
