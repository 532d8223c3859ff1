#include "codegen/llvm/short_float.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include <array>

namespace tulle::codegen {
namespace {

using llvm::Value;

constexpr uint32_t kFloatInfinity = 0x7f800000;
constexpr uint32_t kHalfInfinity = 0x7c00;
constexpr uint32_t kHalfSign = 0x8000;
constexpr int kExtraMantissaBits = 23 - 10;
constexpr uint32_t kExtraBias = uint32_t{127 - 15} << 23U;

/// `element`, with as many lanes as `like`.
llvm::Type* shaped(llvm::Type* element, const Value* like) {
  return like->getType()->getWithNewType(element);
}

Value* number(const Value* like, uint64_t value) {
  return llvm::ConstantInt::get(like->getType(), value);
}

/// Drops the `count` lowest bits, rounding to nearest and ties to even.
Value* round_off(llvm::IRBuilder<>& b, Value* bits, unsigned count) {
  Value* odd = b.CreateAnd(b.CreateLShr(bits, count), 1);
  Value* almost_half = number(bits, (uint64_t{1} << (count - 1)) - 1);
  return b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, almost_half), odd), count);
}

/// Both sides are bits in 32-bit lanes.
Value* half_to_float(llvm::IRBuilder<>& b, Value* half) {
  llvm::Type* floats = shaped(b.getFloatTy(), half);
  Value* size = b.CreateAnd(half, kHalfSign - 1);
  Value* moved = b.CreateShl(size, kExtraMantissaBits);
  Value* subnormal =
      b.CreateFMul(b.CreateSIToFP(size, floats), llvm::ConstantFP::get(floats, 0x1p-24));
  Value* bits = b.CreateSelect(b.CreateICmpULT(size, number(half, 0x400)),
                               b.CreateBitCast(subnormal, half->getType()),
                               b.CreateAdd(moved, number(half, kExtraBias)));
  bits = b.CreateSelect(b.CreateICmpULT(size, number(half, kHalfInfinity)), bits,
                        b.CreateOr(moved, kFloatInfinity));
  return b.CreateOr(bits, b.CreateShl(b.CreateAnd(half, kHalfSign), 16));
}

Value* float_to_half(llvm::IRBuilder<>& b, Value* bits) {
  constexpr uint32_t kSmallestNormal = 0x38800000;  // 2^-14
  constexpr uint32_t kOverflow = 0x47800000;        // 2^16
  constexpr uint32_t kOneHalf = 0x3f000000;
  llvm::Type* floats = shaped(b.getFloatTy(), bits);
  Value* size = b.CreateAnd(bits, 0x7fffffff);
  // Floats next to 0.5 are as far apart as subnormal halves, so this sum does the rounding.
  Value* sum = b.CreateFAdd(b.CreateBitCast(size, floats), llvm::ConstantFP::get(floats, 0.5));
  Value* subnormal = b.CreateSub(b.CreateBitCast(sum, bits->getType()), number(bits, kOneHalf));
  Value* normal = round_off(b, b.CreateSub(size, number(bits, kExtraBias)), kExtraMantissaBits);
  Value* special =
      b.CreateSelect(b.CreateICmpUGT(size, number(bits, kFloatInfinity)),
                     number(bits, kHalfInfinity | 0x200U), number(bits, kHalfInfinity));
  Value* half =
      b.CreateSelect(b.CreateICmpULT(size, number(bits, kSmallestNormal)), subnormal, normal);
  half = b.CreateSelect(b.CreateICmpULT(size, number(bits, kOverflow)), half, special);
  return b.CreateOr(half, b.CreateAnd(b.CreateLShr(bits, 16), kHalfSign));
}

/// Clears the `count` lowest bits, and sets the next if any of them was set.
Value* round_to_odd(llvm::IRBuilder<>& b, Value* bits, unsigned count) {
  const uint64_t excess = (uint64_t{1} << count) - 1;
  Value* sticky = b.CreateAdd(b.CreateAnd(bits, excess), number(bits, excess));
  return b.CreateAnd(b.CreateOr(bits, sticky), ~excess);
}

/// Exact, except that a 64-bit integer too long for a double is rounded to odd.
Value* integer_to_double(llvm::IRBuilder<>& b, DataType from, Value* value) {
  if (from.bits == 64) {
    Value* shortened = round_to_odd(b, value, 64 - 53);
    Value* size = from.is_signed()
                      ? b.CreateBinaryIntrinsic(llvm::Intrinsic::abs, value, b.getFalse())
                      : value;
    value =
        b.CreateSelect(b.CreateICmpULT(size, number(value, uint64_t{1} << 53U)), value, shortened);
  }
  llvm::Type* doubles = shaped(b.getDoubleTy(), value);
  return from.is_signed() ? b.CreateSIToFP(value, doubles) : b.CreateUIToFP(value, doubles);
}

/// Eight bfloat16 from memory. AVX2 loads them into both halves of a register for free, and one
/// shuffle of bytes then does the work of a widening and a shift.
Value* spread_bfloats(llvm::IRBuilder<>& b, Value* loaded) {
  constexpr uint8_t kZero = 0x80;
  std::array<uint8_t, 32> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes.at(i) = i % 4 < 2 ? kZero : i / 4 * 2 + i % 2;
  Value* picks = llvm::ConstantDataVector::get(b.getContext(), bytes);
  llvm::Type* type = picks->getType();
  // An opaque copy, or LLVM would go back to the two instructions.
  llvm::IRBuilder<> entry(&*b.GetInsertBlock()->getParent()->getEntryBlock().getFirstInsertionPt());
  llvm::CallInst* copy = entry.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=x,0", false), picks);
  copy->setDoesNotAccessMemory();
  copy->setDoesNotThrow();
  copy->addFnAttr(llvm::Attribute::WillReturn);
  Value* twice = b.CreateShuffleVector(loaded, {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7});
  return b.CreateIntrinsic(llvm::Intrinsic::x86_avx2_pshuf_b, {},
                           {b.CreateBitCast(twice, type), copy});
}

/// The bits that `value` was widened from, if that is plain to see; else null.
Value* origin_of(bool bfloat, Value* value) {
  namespace pm = llvm::PatternMatch;
  Value* bits = nullptr;
  const auto source = pm::m_Value(bits);
  const auto spread = pm::m_Intrinsic<llvm::Intrinsic::x86_avx2_pshuf_b>(
      pm::m_BitCast(pm::m_Shuffle(source, pm::m_Value())));
  if (bfloat && pm::match(value, pm::m_BitCast(spread))) return bits;
  const bool widened =
      bfloat ? pm::match(value, pm::m_BitCast(pm::m_Shl(pm::m_ZExt(source), pm::m_SpecificInt(16))))
             : pm::match(value, pm::m_Intrinsic<llvm::Intrinsic::arithmetic_fence>(
                                    pm::m_FPExt(pm::m_BitCast(source))));
  return widened ? bits : nullptr;
}

}  // namespace

Value* widen_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                         Value* bits) {
  llvm::Type* floats = shaped(b.getFloatTy(), bits);
  const bool bfloat = type.code == DataType::Code::kBFloat;
  if (!bfloat && abilities.converts_float16) {
    // Without the fence, LLVM compares and rounds in half, which x86 does one lane at a time.
    return b.CreateArithmeticFence(
        b.CreateFPExt(b.CreateBitCast(bits, shaped(b.getHalfTy(), bits)), floats), floats);
  }
  if (bfloat && abilities.shuffled_lanes == 8 && llvm::isa<llvm::LoadInst>(bits) &&
      bits->getType() == llvm::FixedVectorType::get(b.getInt16Ty(), 8)) {
    return b.CreateBitCast(spread_bfloats(b, bits), floats);
  }
  Value* wide = b.CreateZExt(bits, shaped(b.getInt32Ty(), bits));
  return b.CreateBitCast(bfloat ? b.CreateShl(wide, 16) : half_to_float(b, wide), floats);
}

Value* narrow_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                          Value* value) {
  llvm::Type* shorts = shaped(b.getInt16Ty(), value);
  const bool bfloat = type.code == DataType::Code::kBFloat;
  // Most values that are stored have just been rounded or loaded.
  if (Value* origin = origin_of(bfloat, value)) return origin;
  if (!bfloat && abilities.converts_float16) {
    // The fence stops LLVM from redoing the operation before it in half, which may need a helper.
    Value* fenced = b.CreateArithmeticFence(value, value->getType());
    return b.CreateBitCast(b.CreateFPTrunc(fenced, shaped(b.getHalfTy(), value)), shorts);
  }
  Value* bits = b.CreateBitCast(value, shaped(b.getInt32Ty(), value));
  if (!bfloat) return b.CreateTrunc(float_to_half(b, bits), shorts);
  Value* quiet_nan = b.CreateOr(b.CreateLShr(bits, 16), 0x40);
  return b.CreateTrunc(
      b.CreateSelect(b.CreateFCmpUNO(value, value), quiet_nan, round_off(b, bits, 16)), shorts);
}

Value* pack_short_float(llvm::IRBuilder<>& b, const Abilities& abilities, DataType type,
                        Value* value) {
  if (type.code != DataType::Code::kBFloat || origin_of(true, value) != nullptr)
    return narrow_short_float(b, abilities, type, value);
  Value* bits = b.CreateBitCast(value, shaped(b.getInt32Ty(), value));
  return b.CreateTrunc(b.CreateLShr(bits, 16), shaped(b.getInt16Ty(), value));
}

Value* round_to_odd_float(llvm::IRBuilder<>& b, DataType from, Value* value) {
  if (!from.is_float()) value = integer_to_double(b, from, value);
  // Two bits more than a float16 has. Down to an eighth of the least bfloat16, a float holds those.
  Value* bits = round_to_odd(b, b.CreateBitCast(value, shaped(b.getInt64Ty(), value)), 53 - 13);
  return b.CreateFPTrunc(b.CreateBitCast(bits, value->getType()), shaped(b.getFloatTy(), value));
}

}  // namespace tulle::codegen
