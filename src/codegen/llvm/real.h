// Notation for writing floating-point algorithms as LLVM instructions, on scalars and vectors
// alike.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>

namespace tulle::codegen {

/// A float or double, or a vector of them. Every operation emits instructions, and rounds once.
class Real {
 public:
  /// A Real, or a number that takes the type of the Real beside it.
  struct Operand {
    Operand(double number) : number(number) {}         // NOLINT(google-explicit-constructor)
    Operand(const Real& real) : value(real.value_) {}  // NOLINT(google-explicit-constructor)
    double number = 0;
    llvm::Value* value = nullptr;
  };

  /// `fuses` says whether the processor has a fused multiply-add.
  Real(llvm::IRBuilder<>& builder, bool fuses, llvm::Value* value)
      : b_(&builder), fuses_(fuses), value_(value) {}

  llvm::IRBuilder<>& builder() const { return *b_; }
  llvm::Value* value() const { return value_; }
  bool fuses() const { return fuses_; }
  bool is_double() const { return value_->getType()->getScalarType()->isDoubleTy(); }
  int fraction_bits() const { return is_double() ? 52 : 23; }
  int exponent_bias() const { return is_double() ? 1023 : 127; }

  Real with(llvm::Value* value) const { return {*b_, fuses_, value}; }
  Real number(double number) const { return with(get(number)); }
  /// The representation, as an integer of the same width.
  llvm::Value* bits() const {
    return b_->CreateBitCast(value_,
                             value_->getType()->getWithNewType(b_->getIntNTy(sign_bit() + 1)));
  }
  Real from_bits(llvm::Value* bits) const {
    return with(b_->CreateBitCast(bits, value_->getType()));
  }

  Real operator-() const { return with(b_->CreateFNeg(value_)); }
  Real operator+(Operand y) const { return with(b_->CreateFAdd(value_, get(y))); }
  Real operator-(Operand y) const { return with(b_->CreateFSub(value_, get(y))); }
  Real operator*(Operand y) const { return with(b_->CreateFMul(value_, get(y))); }
  Real operator/(Operand y) const { return with(b_->CreateFDiv(value_, get(y))); }
  /// False for NaN.
  llvm::Value* operator<(Operand y) const { return b_->CreateFCmpOLT(value_, get(y)); }
  llvm::Value* operator>(Operand y) const { return b_->CreateFCmpOGT(value_, get(y)); }
  llvm::Value* operator==(Operand y) const { return b_->CreateFCmpOEQ(value_, get(y)); }

  /// this * y + z, which rounds twice unless the processor fuses it.
  Real times_plus(Operand y, Operand z) const {
    if (!fuses_) return *this * y + z;
    return with(
        b_->CreateIntrinsic(llvm::Intrinsic::fma, {value_->getType()}, {value_, get(y), get(z)}));
  }
  Real abs() const { return with(b_->CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value_)); }
  /// `other` where `condition` holds, and this elsewhere.
  Real unless(llvm::Value* condition, Operand other) const {
    return with(b_->CreateSelect(condition, get(other), value_));
  }
  /// These keep a NaN.
  Real at_most(double limit) const { return unless(*this > limit, limit); }
  Real at_least(double limit) const { return unless(*this < limit, limit); }
  /// Negated where the top bit of `bits` is set.
  Real flipped_by(llvm::Value* bits) const {
    return from_bits(b_->CreateXor(this->bits(), b_->CreateAnd(bits, uint64_t{1} << sign_bit())));
  }
  /// Bit `place` of the representation, moved to the top.
  llvm::Value* bit_on_top(int place) const { return b_->CreateShl(bits(), sign_bit() - place); }

 private:
  int sign_bit() const { return is_double() ? 63 : 31; }
  llvm::Value* get(Operand y) const {
    return y.value != nullptr ? y.value : llvm::ConstantFP::get(value_->getType(), y.number);
  }

  llvm::IRBuilder<>* b_;
  bool fuses_;
  llvm::Value* value_;
};

}  // namespace tulle::codegen
