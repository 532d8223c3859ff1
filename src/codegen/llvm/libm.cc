#include "codegen/llvm/libm.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

namespace tulle::codegen {
namespace {

using llvm::Value;

llvm::Function* declare(llvm::Module& module, const char* name, llvm::Type* real, size_t arity) {
  const std::vector<llvm::Type*> parameters(arity, real);
  llvm::FunctionCallee callee =
      module.getOrInsertFunction(std::string(name) + (real->isDoubleTy() ? "" : "f"),
                                 llvm::FunctionType::get(real, parameters, /*isVarArg=*/false));
  // Nothing reads errno, so calls may be shared and hoisted.
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return function;
}

/// `results` with one lane computed.
Value* call_in_lane(llvm::IRBuilder<>& b, llvm::Function* function, llvm::ArrayRef<Value*> args,
                    Value* lane, Value* results) {
  if (!results->getType()->isVectorTy()) return b.CreateCall(function, args);
  llvm::SmallVector<Value*, 2> scalars;
  for (Value* arg : args) scalars.push_back(b.CreateExtractElement(arg, lane));
  return b.CreateInsertElement(results, b.CreateCall(function, scalars), lane);
}

/// A loop over the set bits of `lanes`, out of the way of the usual path.
Value* call_seldom(llvm::IRBuilder<>& b, llvm::Function* function, llvm::ArrayRef<Value*> args,
                   Value* lanes, Value* results) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  auto* after = llvm::BasicBlock::Create(b.getContext(), "endlibm", before->getParent(),
                                         before->getNextNode());
  auto* loop = llvm::BasicBlock::Create(b.getContext(), "libm", before->getParent(), after);
  llvm::MDNode* unlikely = llvm::MDBuilder(b.getContext()).createUnlikelyBranchWeights();
  b.CreateCondBr(b.CreateIsNotNull(lanes), loop, after, unlikely);

  b.SetInsertPoint(loop);
  llvm::PHINode* left = b.CreatePHI(lanes->getType(), 2);
  llvm::PHINode* so_far = b.CreatePHI(results->getType(), 2);
  Value* lane = b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, b.getTrue());
  Value* updated = call_in_lane(b, function, args, lane, so_far);
  Value* rest = b.CreateAnd(left, b.CreateSub(left, llvm::ConstantInt::get(left->getType(), 1)));
  b.CreateCondBr(b.CreateIsNotNull(rest), loop, after, unlikely);
  left->addIncoming(lanes, before);
  left->addIncoming(rest, loop);

  b.SetInsertPoint(after);
  llvm::PHINode* merged = b.CreatePHI(results->getType(), 2);
  for (llvm::PHINode* phi : {so_far, merged}) {
    phi->addIncoming(results, before);
    phi->addIncoming(updated, loop);
  }
  return merged;
}

}  // namespace

Value* call_libm(llvm::IRBuilder<>& builder, const char* name, llvm::ArrayRef<Value*> args,
                 Value* mask, Value* results) {
  llvm::Function* function = declare(*builder.GetInsertBlock()->getModule(), name,
                                     results->getType()->getScalarType(), args.size());
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(results->getType());
  const unsigned lanes = vector != nullptr ? vector->getNumElements() : 1;
  if (const auto* known = llvm::dyn_cast<llvm::Constant>(mask)) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if ((vector != nullptr ? known->getAggregateElement(lane) : known)->isOneValue()) {
        results = call_in_lane(builder, function, args, builder.getInt32(lane), results);
      }
    }
    return results;
  }
  // A masked-off lane may be uninitialised, which no branch may depend on.
  Value* bits = builder.CreateBitCast(builder.CreateFreeze(mask), builder.getIntNTy(lanes));
  return call_seldom(builder, function, args, bits, results);
}

}  // namespace tulle::codegen
