// Tulle's values as LLVM values, and the operations on them.
//
// In registers a bool is an i1, and a float16 or bfloat16 is a float that holds an already rounded
// value. A vector is padded to a power of two, because LLVM scalarises much of the arithmetic on
// other lengths; its spare lanes hold any value but never poison. No operation traps.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/llvm/machine.h"
#include "ir/fold.h"
#include "ir/nodes.h"

namespace tulle::codegen {

inline int padded_lanes(int lanes) { return static_cast<int>(ir::next_power_of_two(lanes)); }
inline bool is_short_float(DataType type) { return type.is_float() && type.bits == 16; }

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& builder, const Abilities& abilities)
      : b_(builder), abilities_(abilities) {}

  llvm::Type* register_type(DataType type) const;
  /// Of one element in memory.
  llvm::Type* memory_type(DataType type) const;
  /// These convert between the two forms, lane by lane.
  llvm::Value* from_memory(DataType type, llvm::Value* stored);
  llvm::Value* to_memory(DataType type, llvm::Value* value);

  llvm::Value* constant(const ir::Constant& node) const;
  llvm::Value* cast(DataType to, DataType from, llvm::Value* value);
  /// `type` is that of the operands.
  llvm::Value* binary(ir::BinaryOp op, DataType type, llvm::Value* x, llvm::Value* y);
  llvm::Value* call(ir::Intrinsic intrinsic, DataType type, llvm::ArrayRef<llvm::Value*> args);

  /// Repeats a scalar. A vector, and anything for one lane, comes back as it is.
  llvm::Value* splat(llvm::Value* value, int lanes);
  /// 0, 1, 2, ...
  llvm::Constant* lane_numbers(DataType type) const;
  /// The mask of the lanes that are not padding.
  llvm::Constant* live_lanes(int lanes) const;
  /// Drops lanes, or appends zeros, to reach exactly `lanes`.
  llvm::Value* resize(llvm::Value* vector, int lanes);
  /// An integer whose bit k says whether lane k is on. Padding is off.
  llvm::Value* mask_bits(llvm::Value* mask, int lanes);

 private:
  llvm::Value* float_binary(ir::BinaryOp op, DataType type, llvm::Value* x, llvm::Value* y);
  llvm::Value* integer_binary(ir::BinaryOp op, bool is_signed, llvm::Value* x, llvm::Value* y);
  llvm::Value* divide(ir::BinaryOp op, bool is_signed, llvm::Value* x, llvm::Value* y);
  llvm::Value* shift(ir::BinaryOp op, bool is_signed, llvm::Value* x, llvm::Value* count);
  llvm::Value* to_float(DataType to, DataType from, llvm::Value* value);
  llvm::Value* transcendental(ir::Intrinsic intrinsic, DataType type,
                              llvm::ArrayRef<llvm::Value*> args);
  /// Rounds the result of an operation to `type`, if that is narrower than its register.
  llvm::Value* round_to(DataType type, llvm::Value* value);

  llvm::IRBuilder<>& b_;
  Abilities abilities_;
};

}  // namespace tulle::codegen
