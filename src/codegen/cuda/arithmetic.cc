#include "codegen/cuda/arithmetic.h"

#include <dmlc/logging.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tulle/base/error.h"

namespace tulle::codegen::cuda {
namespace {

using ir::BinaryOp;
using ir::Intrinsic;

/// The nearest value of a floating type; ties go to even.
double rounded(DataType type, double value) {
  if (type.bits == 64 || value == 0 || !std::isfinite(value)) return value;
  const bool is_half = type.element() == DataType::floating(16);
  const int fraction_bits = is_half ? 10 : type.bits == 16 ? 7 : 23;
  const int max_exponent = is_half ? 15 : 127;
  const int unit = std::max(std::ilogb(value), 1 - max_exponent) - fraction_bits;
  const double result = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  const bool overflows = std::abs(result) >= std::ldexp(1.0, max_exponent + 1);
  return overflows ? std::copysign(std::numeric_limits<double>::infinity(), value) : result;
}

Operand real_literal(DataType type, double value) {
  const bool is_double = type.bits == 64;
  std::string size;
  if (std::isfinite(value)) {
    size = concat(std::hexfloat, std::abs(value), is_double ? "" : "f");
  } else if (is_double) {
    size = concat("__longlong_as_double(0x7ff", std::isnan(value) ? 8 : 0, "000000000000LL)");
  } else {
    size = concat("__uint_as_float(0x7f", std::isnan(value) ? "c" : "8", "00000u)");
  }
  return std::signbit(value) ? concat("(-", size, ")") : size;
}

}  // namespace

std::string register_type(DataType type) {
  if (type.is_bool()) return "bool";
  if (type.is_float()) return type.bits == 64 ? "double" : "float";
  switch (type.bits) {
    case 8: return type.is_signed() ? "signed char" : "unsigned char";
    case 16: return type.is_signed() ? "short" : "unsigned short";
    case 32: return type.is_signed() ? "int" : "unsigned";
    default: return type.is_signed() ? "long long" : "unsigned long long";
  }
}

std::string memory_type(DataType type) {
  return register_type(type.is_bool() || is_short_float(type) ? DataType::unsigned_int(type.bits)
                                                              : type);
}

Operand integer_literal(DataType type, int64_t value) {
  if (type.is_bool()) return value != 0 ? "true" : "false";
  if (!type.is_signed()) {
    return concat(static_cast<uint64_t>(value), type.bits == 64   ? "ULL"
                                                : type.bits == 32 ? "u"
                                                                  : "");
  }
  const char* suffix = type.bits == 64 ? "LL" : "";
  if (value >= 0) return concat(value, suffix);
  // The lowest value has no literal of its own type.
  const bool lowest = value == (type.bits == 64 ? INT64_MIN : INT32_MIN);
  return lowest ? concat("(", value + 1, suffix, " - 1)") : concat("(", value, suffix, ")");
}

Operand literal(const ir::Constant& constant) {
  const DataType type = constant.type;
  return type.is_float() ? real_literal(type, rounded(type, constant.real))
                         : integer_literal(type, constant.integer);
}

std::string plain_binary(BinaryOp op, const std::string& a, const std::string& b) {
  const auto infix = [&](const char* symbol) { return concat(a, " ", symbol, " ", b); };
  switch (op) {
    case BinaryOp::kAdd: return infix("+");
    case BinaryOp::kSub: return infix("-");
    case BinaryOp::kMul: return infix("*");
    case BinaryOp::kDiv: return infix("/");
    case BinaryOp::kMod: return infix("%");
    case BinaryOp::kMin: return concat(infix("<"), " ? ", infix(":"));
    case BinaryOp::kMax: return concat(infix(">"), " ? ", infix(":"));
    case BinaryOp::kAnd: return infix("&");
    case BinaryOp::kOr: return infix("|");
    case BinaryOp::kXor: return infix("^");
    case BinaryOp::kShiftLeft: return infix("<<");
    case BinaryOp::kShiftRight: return infix(">>");
    case BinaryOp::kEq: return infix("==");
    case BinaryOp::kNe: return infix("!=");
    case BinaryOp::kLt: return infix("<");
    case BinaryOp::kLe: return infix("<=");
  }
  return "";
}

std::string Arithmetic::from_memory(DataType type, const std::string& stored) {
  if (type.is_bool()) return concat("(", stored, " != 0)");
  if (!is_short_float(type)) return stored;
  return concat(prelude_.use("from_" + type.element().name()), "(", stored, ")");
}

std::string Arithmetic::to_memory(DataType type, const Operand& value) {
  if (type.bits >= 32) return value;
  if (!is_short_float(type)) return concat("(", memory_type(type), ")", value);
  return concat(prelude_.use("to_" + type.element().name()), "(", value, ")");
}

std::string Arithmetic::round_to(DataType type, const std::string& value) {
  return is_short_float(type) ? from_memory(type, to_memory(type, value)) : value;
}

std::string Arithmetic::cast(DataType to, DataType from, const Operand& value) {
  if (to.element().stored() == from.element().stored()) return value;
  if (to.is_bool()) return concat(value, " != 0");
  if (to.is_float()) return to_float(to, from, value);
  if (!from.is_float()) return concat("(", register_type(to), ")", value);
  // Narrow types wrap through a wider one.
  const bool fits_int32 = to.bits < 32 || (to.bits == 32 && to.is_signed());
  const DataType wide =
      to.bits == 64 ? to.element().stored() : DataType::signed_int(fits_int32 ? 32 : 64);
  return concat("(", register_type(to), ")", prelude_.use("saturate"), "(", value, ", ",
                literal(*ir::as<ir::Constant>(min_value(wide))), ", ",
                literal(*ir::as<ir::Constant>(max_value(wide))), ")");
}

std::string Arithmetic::to_float(DataType to, DataType from, const Operand& value) {
  const bool fits_float = from.bits <= (from.is_float() ? 32 : 16);
  if (!is_short_float(to) || fits_float) {
    return round_to(to, concat("(", register_type(to), ")", value));
  }
  const bool fits_double = from.is_float() || from.bits < 64;
  const std::string real =
      fits_double ? value : concat(prelude_.use("odd_double"), "(", value, ")");
  return round_to(to, concat(prelude_.use("odd_float"), "(", real, ")"));
}

std::string Arithmetic::binary(BinaryOp op, DataType type, const Operand& a, const Operand& b) {
  if (ir::is_comparison(op)) return plain_binary(op, a, b);
  if (!type.is_float()) {
    // True + true is true, and true - true is false, as bytes give them.
    return integer_binary(op, type.is_bool() ? DataType::unsigned_int(8) : type, a, b);
  }
  // The plain form passes on a NaN in b.
  if (op == BinaryOp::kMin || op == BinaryOp::kMax) {
    return concat(a, " != ", a, " || ", plain_binary(op, a, b));
  }
  return round_to(type, plain_binary(op, a, b));
}

std::string Arithmetic::integer_binary(BinaryOp op, DataType type, const Operand& a,
                                       const Operand& b) {
  const auto helper = [&](const char* name) {
    return concat(prelude_.use(name), "<", register_type(type), ">(", a, ", ", b, ")");
  };
  switch (op) {
    case BinaryOp::kAdd: return helper("add");
    case BinaryOp::kSub: return helper("sub");
    case BinaryOp::kMul: return helper("mul");
    case BinaryOp::kShiftLeft: return helper("shift_left");
    case BinaryOp::kShiftRight: return helper("shift_right");
    case BinaryOp::kDiv:
    case BinaryOp::kMod:
      if (type.is_signed()) return helper(op == BinaryOp::kDiv ? "floor_div" : "floor_mod");
      return concat(b, " == 0 ? 0 : ", plain_binary(op, a, b));
    default: return plain_binary(op, a, b);
  }
}

std::string Arithmetic::call(Intrinsic intrinsic, DataType type, const std::vector<Operand>& args) {
  const Operand& x = args[0];
  const auto math = [&](const char* name) {
    CHECK(type.is_float()) << name << " of " << type;
    const std::string list = args.size() == 2 ? concat(x, ", ", args[1]) : x;
    return concat(name, type.bits == 64 ? "(" : "f(", list, ")");
  };
  const auto whole = [&](const char* name) { return type.is_float() ? math(name) : x; };
  const auto negated = [&] { return binary(BinaryOp::kSub, type, "0", x); };
  switch (intrinsic) {
    case Intrinsic::kAbs:
      return type.is_signed() ? concat(x, " < 0 ? ", negated(), " : ", x) : whole("fabs");
    case Intrinsic::kNegate: return type.is_float() ? "-" + x : negated();
    case Intrinsic::kPopcount:
      return concat("__popcll((", register_type(DataType::unsigned_int(type.bits)), ")", x, ")");
    case Intrinsic::kFence: return x;
    case Intrinsic::kProductError:
      return concat(type.bits == 64 ? "fma(" : "fmaf(", x, ", ", args[1], ", -", args[2], ")");
    case Intrinsic::kCeil: return whole("ceil");
    case Intrinsic::kFloor: return whole("floor");
    case Intrinsic::kRound: return whole("rint");
    case Intrinsic::kTrunc: return whole("trunc");
    case Intrinsic::kPower: return round_to(type, math("pow"));
    case Intrinsic::kSigmoid: return round_to(type, concat(prelude_.use("sigmoid"), "(", x, ")"));
    case Intrinsic::kAcos:
    case Intrinsic::kAsin:
    case Intrinsic::kAtan:
    case Intrinsic::kAtan2:
    case Intrinsic::kCosh:
    case Intrinsic::kErfc:
    case Intrinsic::kExpm1:
    case Intrinsic::kLog1p:
    case Intrinsic::kSinh:
    case Intrinsic::kTan:
    case Intrinsic::kCos:
    case Intrinsic::kErf:
    case Intrinsic::kExp:
    case Intrinsic::kFmod:
    case Intrinsic::kLog:
    case Intrinsic::kSin:
    case Intrinsic::kSqrt:
    case Intrinsic::kTanh: return round_to(type, math(ir::name_of(intrinsic)));
    case Intrinsic::kComplex:
    case Intrinsic::kReal:
    case Intrinsic::kImag:
    case Intrinsic::kAnyLane:
    case Intrinsic::kAnyInLanes:
    case Intrinsic::kAnyInBlock:
    case Intrinsic::kBits:
    case Intrinsic::kTilesOfFloat16:
    case Intrinsic::kTilesOfBfloat16:
    case Intrinsic::kExchange: break;
  }
  LOG(FATAL) << ir::name_of(intrinsic) << " is no operation on one lane";
  return "";
}

}  // namespace tulle::codegen::cuda
