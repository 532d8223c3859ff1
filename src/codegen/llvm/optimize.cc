#include "codegen/llvm/optimize.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

namespace tulle::codegen {
namespace {

/// The register allocator counts an argument on the stack among the constants, and so would load it
/// in each iteration of an innermost loop. It finds a register there for an opaque copy.
void copy_late_addresses(llvm::Function& function) {
  constexpr unsigned kArgumentsInRegisters = 6;
  if (function.isDeclaration()) return;
  llvm::IRBuilder<> b(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto* type = llvm::FunctionType::get(b.getPtrTy(), {b.getPtrTy()}, false);
  for (llvm::Argument& argument : function.args()) {
    if (argument.getArgNo() < kArgumentsInRegisters || !argument.getType()->isPointerTy() ||
        argument.use_empty())
      continue;
    llvm::CallInst* copy = b.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), &argument);
    argument.replaceUsesWithIf(copy, [&](const llvm::Use& use) { return use.getUser() != copy; });
  }
}

}  // namespace

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loop_analyses;
  llvm::FunctionAnalysisManager function_analyses;
  llvm::CGSCCAnalysisManager call_graph_analyses;
  llvm::ModuleAnalysisManager module_analyses;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(module_analyses);
  builder.registerFunctionAnalyses(function_analyses);
  builder.registerLoopAnalyses(loop_analyses);
  builder.crossRegisterProxies(loop_analyses, function_analyses, call_graph_analyses,
                               module_analyses);

  llvm::LoopPassManager loop_passes;
  loop_passes.addPass(llvm::LoopRotatePass());
  loop_passes.addPass(llvm::LICMPass(llvm::LICMOptions()));

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass(/*UseMemorySSA=*/true));
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(
      llvm::createFunctionToLoopPassAdaptor(std::move(loop_passes), /*UseMemorySSA=*/true));
  // Sibling loops hoist equal expressions, each of which would hold a register.
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SimplifyCFGPass());

  llvm::createModuleToFunctionPassAdaptor(std::move(passes)).run(module, module_analyses);
  for (llvm::Function& function : module) copy_late_addresses(function);
}

}  // namespace tulle::codegen
