// Conversions for the 16-bit floating types, on scalars and vectors alike. They are spelled out
// because LLVM would call helpers of the C runtime that many systems lack.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/llvm/machine.h"

namespace tulle::codegen {

/// From the bits of a float16 or bfloat16 to a float.
llvm::Value* widen_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                               llvm::Value* bits);

/// From a float to the bits of the nearest float16 or bfloat16; ties go to even and NaN stays NaN.
llvm::Value* narrow_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                                llvm::Value* value);

/// The same for a float that needs no rounding.
llvm::Value* pack_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                              llvm::Value* value);

/// From a double or an integer to a float of 13 bits, whose last is set if any was lost. Narrowing
/// that float gives what a single rounding would.
llvm::Value* round_to_odd_float(llvm::IRBuilder<>& b, DataType from, llvm::Value* value);

}  // namespace tulle::codegen
