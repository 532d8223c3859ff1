// Calls to the C library's math functions, one lane at a time.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tulle::codegen {

/// `results`, with the function of `args` in each lane where `mask` is on. `name` is that of the
/// double form. A mask that is not a constant is expected to be off everywhere.
llvm::Value* call_libm(llvm::IRBuilder<>& builder, const char* name,
                       llvm::ArrayRef<llvm::Value*> args, llvm::Value* mask, llvm::Value* results);

}  // namespace tulle::codegen
