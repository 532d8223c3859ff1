#include "codegen/llvm/emit_kernel.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>

#include "codegen/llvm/emitter.h"

namespace tulle::codegen {
namespace {

using llvm::Value;

// The parameters of a runtime::CpuKernel. The body takes the same ones, and then the arrays.
enum Parameter : uint8_t { kFrame, kBegin, kEnd, kContext, kFirstArray };

llvm::Function* declare(const std::string& name, size_t arrays, const Target& target,
                        llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  std::vector<llvm::Type*> parameters = {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()};
  parameters.resize(kFirstArray + arrays, b.getPtrTy());
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(b.getInt32Ty(), parameters, false),
                             llvm::Function::ExternalLinkage, name, module);
  function->getArg(kFrame)->setName("frame");
  function->getArg(kBegin)->setName("begin");
  function->getArg(kEnd)->setName("end");
  function->getArg(kContext)->setName("context");
  function->setDoesNotThrow();
  function->addFnAttr("target-cpu", target.cpu);
  function->addFnAttr("target-features", target.features);
  // Without these, LLVM splits 512-bit vectors in two on Intel's processors.
  const std::string width = std::to_string(8 * target.vector_bytes);
  function->addFnAttr("min-legal-vector-width", width);
  function->addFnAttr("prefer-vector-width", width);
  // A frame of several pages must not step over the guard page of a small stack.
  function->addFnAttr("probe-stack", "inline-asm");
  llvm::BasicBlock::Create(module.getContext(), "entry", function);
  return function;
}

Value* read_slot(llvm::IRBuilder<>& b, llvm::Type* type, int32_t slot) {
  Value* frame = b.GetInsertBlock()->getParent()->getArg(kFrame);
  return b.CreateLoad(type, b.CreateConstGEP1_64(b.getInt64Ty(), frame, slot));
}

void define_body(const ir::Kernel& kernel, const Abilities& abilities, llvm::Function& body) {
  llvm::IRBuilder<> b(&body.getEntryBlock());
  Emitter emitter(kernel, abilities, b, body.getArg(kContext));
  Arithmetic arithmetic(b, abilities);
  for (const ir::Kernel::Scalar& scalar : kernel.scalars) {
    const DataType type = scalar.variable.type();
    const DataType slot_type = type.is_float() ? DataType::floating(64) : DataType::index();
    Value* value = read_slot(b, arithmetic.register_type(slot_type), scalar.slot);
    emitter.bind(scalar.variable, arithmetic.cast(type, slot_type, value));
  }
  unsigned position = kFirstArray;
  for (const ir::Kernel::Array& array : kernel.arrays) {
    llvm::Argument* address = body.getArg(position++);
    if (!array.aliased) address->addAttr(llvm::Attribute::NoAlias);
    if (llvm::isPowerOf2_32(array.alignment)) {
      address->addAttr(
          llvm::Attribute::getWithAlignment(b.getContext(), llvm::Align(array.alignment)));
    }
    emitter.bind(*array.buffer, address);
  }
  emitter.loop(kernel.iteration, body.getArg(kBegin), body.getArg(kEnd), kernel.body);
  b.CreateRet(b.getInt32(runtime::kKernelSucceeded));
}

}  // namespace

void emit_kernel(const ir::Kernel& kernel, const Target& target, const Abilities& abilities,
                 llvm::Module& module) {
  // Only a parameter can be noalias, so the body is a function of its own.
  llvm::Function* entry = declare(kernel.name, 0, target, module);
  llvm::Function* body = declare(kernel.name + ".body", kernel.arrays.size(), target, module);
  body->setLinkage(llvm::Function::InternalLinkage);
  body->setAlignment(llvm::Align(Target::kCacheLineBytes));
  define_body(kernel, abilities, *body);

  llvm::IRBuilder<> b(&entry->getEntryBlock());
  std::vector<Value*> arguments;
  for (llvm::Argument& argument : entry->args()) arguments.push_back(&argument);
  for (const ir::Kernel::Array& array : kernel.arrays) {
    arguments.push_back(read_slot(b, b.getPtrTy(), array.slot));
  }
  Value* code = b.CreateCall(body, arguments);
  // On x86, only this fence orders streamed stores before those that report the task as done.
  const auto is_streamed = [](const ir::Kernel::Array& array) { return array.streamed; };
  if (llvm::Triple(target.triple).isX86() &&
      std::any_of(kernel.arrays.begin(), kernel.arrays.end(), is_streamed)) {
    b.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {}, {});
  }
  b.CreateRet(code);
}

}  // namespace tulle::codegen
