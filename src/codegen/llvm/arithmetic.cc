#include "codegen/llvm/arithmetic.h"

#include <dmlc/logging.h>
#include <llvm/IR/PatternMatch.h>

#include <array>

#include "codegen/llvm/elementary.h"
#include "codegen/llvm/libm.h"
#include "codegen/llvm/short_float.h"

namespace tulle::codegen {

using ir::BinaryOp;
using ir::Intrinsic;
using llvm::Value;

llvm::Type* Arithmetic::register_type(DataType type) const {
  llvm::Type* element = type.is_bool()     ? b_.getInt1Ty()
                        : !type.is_float() ? b_.getIntNTy(type.bits)
                        : type.bits == 64  ? b_.getDoubleTy()
                                           : b_.getFloatTy();
  return type.is_vector() ? llvm::FixedVectorType::get(element, padded_lanes(type.lanes)) : element;
}

llvm::Type* Arithmetic::memory_type(DataType type) const {
  return type.is_bool() || is_short_float(type) ? b_.getIntNTy(type.bits)
                                                : register_type(type.element());
}

Value* Arithmetic::from_memory(DataType type, Value* stored) {
  if (type.is_bool()) return b_.CreateIsNotNull(stored);
  return is_short_float(type) ? widen_short_float(b_, abilities_, type, stored) : stored;
}

Value* Arithmetic::to_memory(DataType type, Value* value) {
  if (type.is_bool()) return b_.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  return is_short_float(type) ? pack_short_float(b_, abilities_, type, value) : value;
}

Value* Arithmetic::round_to(DataType type, Value* value) {
  if (!is_short_float(type)) return value;
  return from_memory(type, narrow_short_float(b_, abilities_, type, value));
}

Value* Arithmetic::constant(const ir::Constant& node) const {
  llvm::Type* type = register_type(node.type);
  if (!node.type.is_float()) {
    return llvm::ConstantInt::get(type, static_cast<uint64_t>(node.integer), node.type.is_signed());
  }
  llvm::APFloat value(node.real);
  if (is_short_float(node.type)) {
    const bool bfloat = node.type.code == DataType::Code::kBFloat;
    bool inexact = false;
    value.convert(bfloat ? llvm::APFloat::BFloat() : llvm::APFloat::IEEEhalf(),
                  llvm::APFloat::rmNearestTiesToEven, &inexact);
  }
  return llvm::ConstantFP::get(type, value.convertToDouble());
}

Value* Arithmetic::cast(DataType to, DataType from, Value* value) {
  if (to == from) return value;
  if (to.is_float()) return to_float(to, from, value);
  llvm::Type* type = register_type(to);
  if (!from.is_float()) {
    return to.is_bool() ? b_.CreateIsNotNull(value)
                        : b_.CreateIntCast(value, type, from.is_signed());
  }
  if (to.is_bool()) return b_.CreateFCmpUNE(value, llvm::Constant::getNullValue(value->getType()));
  // A value out of range gives some integer, as in NumPy. Narrow types wrap through a wider one.
  const bool fits_int32 = to.bits < 32 || (to.bits == 32 && to.is_signed());
  Value* wide = to.bits == 64 && !to.is_signed()
                    ? b_.CreateFPToUI(value, type)
                    : b_.CreateFPToSI(value, type->getWithNewBitWidth(fits_int32 ? 32 : 64));
  return b_.CreateTrunc(b_.CreateFreeze(wide), type);
}

Value* Arithmetic::to_float(DataType to, DataType from, Value* value) {
  const bool fits_float = from.bits <= (from.is_float() ? 32 : 16);
  if (is_short_float(to) && !fits_float) return round_to(to, round_to_odd_float(b_, from, value));
  llvm::Type* type = register_type(to);
  return round_to(to, from.is_float()    ? b_.CreateFPCast(value, type)
                      : from.is_signed() ? b_.CreateSIToFP(value, type)
                                         : b_.CreateUIToFP(value, type));
}

Value* Arithmetic::binary(BinaryOp op, DataType type, Value* x, Value* y) {
  if (type.is_float()) return float_binary(op, type, x, y);
  const bool logical = op == BinaryOp::kAnd || op == BinaryOp::kOr || op == BinaryOp::kXor;
  if (type.is_bool() && !logical && !ir::is_comparison(op)) {
    // True + true is true, which one bit would get wrong.
    return from_memory(type, integer_binary(op, false, to_memory(type, x), to_memory(type, y)));
  }
  return integer_binary(op, type.is_signed(), x, y);
}

Value* Arithmetic::float_binary(BinaryOp op, DataType type, Value* x, Value* y) {
  switch (op) {
    case BinaryOp::kAdd: return round_to(type, b_.CreateFAdd(x, y));
    case BinaryOp::kSub: return round_to(type, b_.CreateFSub(x, y));
    case BinaryOp::kMul: return round_to(type, b_.CreateFMul(x, y));
    case BinaryOp::kDiv: return round_to(type, b_.CreateFDiv(x, y));
    case BinaryOp::kMin:
    case BinaryOp::kMax: {
      // The first select is one instruction and passes on a NaN in y. The second folds away for a
      // constant x, as in a ReLU.
      if (llvm::isa<llvm::Constant>(y)) std::swap(x, y);
      Value* wins = op == BinaryOp::kMin ? b_.CreateFCmpOLT(x, y) : b_.CreateFCmpOGT(x, y);
      Value* chosen = b_.CreateSelect(wins, x, y);
      // Without the fence, LLVM merges the two into a longer chain of masks.
      if (!llvm::isa<llvm::Constant>(x)) chosen = b_.CreateArithmeticFence(chosen, x->getType());
      return b_.CreateSelect(b_.CreateFCmpUNO(x, x), x, chosen);
    }
    case BinaryOp::kEq: return b_.CreateFCmpOEQ(x, y);
    case BinaryOp::kNe: return b_.CreateFCmpUNE(x, y);
    case BinaryOp::kLt: return b_.CreateFCmpOLT(x, y);
    case BinaryOp::kLe: return b_.CreateFCmpOLE(x, y);
    default: LOG(FATAL) << "an integer operation on " << type; return nullptr;
  }
}

Value* Arithmetic::integer_binary(BinaryOp op, bool is_signed, Value* x, Value* y) {
  namespace id = llvm::Intrinsic;
  switch (op) {
    case BinaryOp::kAdd: return b_.CreateAdd(x, y);
    case BinaryOp::kSub: return b_.CreateSub(x, y);
    case BinaryOp::kMul: return b_.CreateMul(x, y);
    case BinaryOp::kDiv:
    case BinaryOp::kMod: return divide(op, is_signed, x, y);
    case BinaryOp::kMin: return b_.CreateBinaryIntrinsic(is_signed ? id::smin : id::umin, x, y);
    case BinaryOp::kMax: return b_.CreateBinaryIntrinsic(is_signed ? id::smax : id::umax, x, y);
    case BinaryOp::kAnd: return b_.CreateAnd(x, y);
    case BinaryOp::kOr: return b_.CreateOr(x, y);
    case BinaryOp::kXor: return b_.CreateXor(x, y);
    case BinaryOp::kShiftLeft:
    case BinaryOp::kShiftRight: return shift(op, is_signed, x, y);
    case BinaryOp::kEq: return b_.CreateICmpEQ(x, y);
    case BinaryOp::kNe: return b_.CreateICmpNE(x, y);
    case BinaryOp::kLt: return is_signed ? b_.CreateICmpSLT(x, y) : b_.CreateICmpULT(x, y);
    case BinaryOp::kLe: return is_signed ? b_.CreateICmpSLE(x, y) : b_.CreateICmpULE(x, y);
  }
  return nullptr;
}

Value* Arithmetic::divide(BinaryOp op, bool is_signed, Value* x, Value* y) {
  llvm::Type* type = x->getType();
  const bool quotient = op == BinaryOp::kDiv;
  const llvm::APInt* known = nullptr;
  if (llvm::PatternMatch::match(y, llvm::PatternMatch::m_APInt(known)) &&
      known->isStrictlyPositive()) {
    if (known->isPowerOf2()) {
      if (!quotient) return b_.CreateAnd(x, *known - 1);
      return is_signed ? b_.CreateAShr(x, known->logBase2()) : b_.CreateLShr(x, known->logBase2());
    }
    if (!is_signed) return quotient ? b_.CreateUDiv(x, y) : b_.CreateURem(x, y);
    // For a negative x, the quotient rounded down is ~(~x / y).
    Value* sign = b_.CreateAShr(x, type->getScalarSizeInBits() - 1);
    Value* floor = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(x, sign), y), sign);
    return quotient ? floor : b_.CreateSub(x, b_.CreateMul(floor, y));
  }

  // A masked-off lane may be uninitialised, and must look the same to the test and the division.
  y = b_.CreateFreeze(y);
  Value* zero = llvm::ConstantInt::get(type, 0);
  Value* one = llvm::ConstantInt::get(type, 1);
  // The instruction may trap for 0 and -1. For both, the quotient is x * y and nothing remains.
  Value* special = is_signed ? b_.CreateICmpULE(b_.CreateAdd(y, one), one) : b_.CreateIsNull(y);
  Value* divisor = b_.CreateSelect(special, one, y);
  if (!is_signed) {
    return quotient ? b_.CreateSelect(special, zero, b_.CreateUDiv(x, divisor))
                    : b_.CreateURem(x, divisor);
  }
  Value* rest = b_.CreateSRem(x, divisor);
  Value* rounded_up = b_.CreateAnd(b_.CreateIsNotNull(rest), b_.CreateIsNeg(b_.CreateXor(rest, y)));
  if (!quotient) return b_.CreateAdd(rest, b_.CreateSelect(rounded_up, y, zero));
  Value* floor = b_.CreateSub(b_.CreateSDiv(x, divisor), b_.CreateZExt(rounded_up, type));
  return b_.CreateSelect(special, b_.CreateMul(x, y), floor);
}

Value* Arithmetic::shift(BinaryOp op, bool is_signed, Value* x, Value* count) {
  llvm::Type* type = x->getType();
  Value* last = llvm::ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  if (op == BinaryOp::kShiftRight && is_signed) {
    return b_.CreateAShr(x, b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, last));
  }
  Value* safe = b_.CreateAnd(count, last);
  Value* shifted = op == BinaryOp::kShiftLeft ? b_.CreateShl(x, safe) : b_.CreateLShr(x, safe);
  return b_.CreateSelect(b_.CreateICmpULE(count, last), shifted, llvm::ConstantInt::get(type, 0));
}

Value* Arithmetic::call(Intrinsic intrinsic, DataType type, llvm::ArrayRef<Value*> args) {
  namespace id = llvm::Intrinsic;
  Value* x = args[0];
  const auto whole = [&](id::ID rounding) {
    return type.is_float() ? b_.CreateUnaryIntrinsic(rounding, x) : x;
  };
  switch (intrinsic) {
    case Intrinsic::kAbs:
      if (type.is_float()) return b_.CreateUnaryIntrinsic(id::fabs, x);
      return type.is_signed() ? b_.CreateBinaryIntrinsic(id::abs, x, b_.getFalse()) : x;
    case Intrinsic::kNegate: return type.is_float() ? b_.CreateFNeg(x) : b_.CreateNeg(x);
    case Intrinsic::kPopcount: return b_.CreateUnaryIntrinsic(id::ctpop, x);
    case Intrinsic::kAnyInLanes:
    case Intrinsic::kAnyInBlock:
    case Intrinsic::kBits:
    case Intrinsic::kTilesOfFloat16:
    case Intrinsic::kTilesOfBfloat16:
    case Intrinsic::kExchange: break;
    case Intrinsic::kAnyLane: return b_.CreateIsNotNull(mask_bits(x, type.lanes));
    case Intrinsic::kFence: return x;
    case Intrinsic::kCeil: return whole(id::ceil);
    case Intrinsic::kFloor: return whole(id::floor);
    case Intrinsic::kRound: return whole(id::roundeven);
    case Intrinsic::kTrunc: return whole(id::trunc);
    case Intrinsic::kSqrt: return round_to(type, b_.CreateUnaryIntrinsic(id::sqrt, x));
    case Intrinsic::kFmod: return transcendental(intrinsic, type, args);  // It is exact.
    default: return round_to(type, transcendental(intrinsic, type, args));
  }
  return nullptr;
}

Value* Arithmetic::transcendental(Intrinsic intrinsic, DataType type, llvm::ArrayRef<Value*> args) {
  CHECK(type.is_float()) << ir::name_of(intrinsic) << " of " << type;
  const auto in_libm = [&](const char* name, llvm::ArrayRef<Value*> operands) {
    return call_libm(b_, name, operands, type.is_vector() ? live_lanes(type.lanes) : b_.getTrue(),
                     llvm::Constant::getNullValue(register_type(type)));
  };
  const Real x(b_, abilities_.fuses_multiply_add, args[0]);
  switch (intrinsic) {
    case Intrinsic::kAcos: return elementary::acos(x).value();
    case Intrinsic::kAsin: return elementary::asin(x).value();
    case Intrinsic::kAtan: return elementary::atan(x).value();
    case Intrinsic::kAtan2: return elementary::atan2(x, x.with(args[1])).value();
    case Intrinsic::kCos: return elementary::cos(x).value();
    case Intrinsic::kCosh: return elementary::cosh(x).value();
    case Intrinsic::kErf: return elementary::erf(x).value();
    case Intrinsic::kErfc: return elementary::erfc(x).value();
    case Intrinsic::kExp: return elementary::exp(x).value();
    case Intrinsic::kExpm1: return elementary::expm1(x).value();
    case Intrinsic::kFmod: return elementary::fmod(x, x.with(args[1])).value();
    case Intrinsic::kLog: return elementary::log(x).value();
    case Intrinsic::kLog1p: return elementary::log1p(x).value();
    case Intrinsic::kSigmoid: return elementary::sigmoid(x).value();
    case Intrinsic::kSin: return elementary::sin(x).value();
    case Intrinsic::kSinh: return elementary::sinh(x).value();
    case Intrinsic::kTan: return elementary::tan(x).value();
    case Intrinsic::kTanh: return elementary::tanh(x).value();
    case Intrinsic::kProductError: {
      const std::array operands{args[0], args[1], b_.CreateFNeg(args[2])};
      if (!abilities_.fuses_multiply_add) return in_libm("fma", operands);
      return b_.CreateIntrinsic(llvm::Intrinsic::fma, {args[0]->getType()}, operands);
    }
    case Intrinsic::kPower:
      return x.is_double() ? in_libm("pow", args) : elementary::power(x, x.with(args[1])).value();
    default: return in_libm(ir::name_of(intrinsic), args);
  }
}

Value* Arithmetic::splat(Value* value, int lanes) {
  if (lanes == 1 || value->getType()->isVectorTy()) return value;
  return b_.CreateVectorSplat(padded_lanes(lanes), value);
}

llvm::Constant* Arithmetic::lane_numbers(DataType type) const {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (int lane = 0; lane < padded_lanes(type.lanes); ++lane) {
    numbers.push_back(b_.getInt(llvm::APInt(64, lane).zextOrTrunc(type.bits)));
  }
  return llvm::ConstantVector::get(numbers);
}

llvm::Constant* Arithmetic::live_lanes(int lanes) const {
  llvm::SmallVector<llvm::Constant*> flags(padded_lanes(lanes), b_.getFalse());
  std::fill_n(flags.begin(), lanes, b_.getTrue());
  return llvm::ConstantVector::get(flags);
}

Value* Arithmetic::resize(Value* vector, int lanes) {
  auto* type = llvm::cast<llvm::FixedVectorType>(vector->getType());
  const int present = static_cast<int>(type->getNumElements());
  if (present == lanes) return vector;
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(std::min(lane, present));
  return b_.CreateShuffleVector(vector, llvm::Constant::getNullValue(type), picks);
}

Value* Arithmetic::mask_bits(Value* mask, int lanes) {
  if (lanes == 1) return mask;
  const int width = padded_lanes(lanes);
  return b_.CreateAnd(b_.CreateBitCast(mask, b_.getIntNTy(width)),
                      llvm::APInt::getLowBitsSet(width, lanes));
}

}  // namespace tulle::codegen
