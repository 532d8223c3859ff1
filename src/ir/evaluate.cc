#include "ir/evaluate.h"

#include <dmlc/logging.h>

#include <algorithm>
#include <cmath>

#include "ir/complex.h"
#include "ir/fold.h"

namespace tulle::ir {
namespace {

Number real(double value) { return {0, value}; }
Number truth(bool value) { return {value ? 1 : 0}; }

Number converted(Number value, DataType from, DataType to) {
  if (!from.is_float() && !to.is_float()) return Number::of(to, value.integer);
  if (!from.is_float()) {
    return real(from.is_signed() ? static_cast<double>(value.integer)
                                 : static_cast<double>(static_cast<uint64_t>(value.integer)));
  }
  if (to.is_float()) return value;
  if (to.is_bool()) return truth(value.real != 0);
  return Number::of(to, std::abs(value.real) < 0x1p63 ? static_cast<int64_t>(value.real) : 0);
}

Number floating(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::kAdd: return real(a + b);
    case BinaryOp::kSub: return real(a - b);
    case BinaryOp::kMul: return real(a * b);
    case BinaryOp::kDiv: return real(a / b);
    case BinaryOp::kMin: return real(std::isnan(b) ? b : std::min(a, b));
    case BinaryOp::kMax: return real(std::isnan(b) ? b : std::max(a, b));
    case BinaryOp::kEq: return truth(a == b);
    case BinaryOp::kNe: return truth(a != b);
    case BinaryOp::kLt: return truth(a < b);
    default: CHECK(op == BinaryOp::kLe); return truth(a <= b);
  }
}

double floating(Intrinsic intrinsic, double x, double y) {
  switch (intrinsic) {
    case Intrinsic::kAbs: return std::abs(x);
    case Intrinsic::kAcos: return std::acos(x);
    case Intrinsic::kAsin: return std::asin(x);
    case Intrinsic::kAtan: return std::atan(x);
    case Intrinsic::kAtan2: return std::atan2(x, y);
    case Intrinsic::kCeil: return std::ceil(x);
    case Intrinsic::kCos: return std::cos(x);
    case Intrinsic::kCosh: return std::cosh(x);
    case Intrinsic::kErf: return std::erf(x);
    case Intrinsic::kErfc: return std::erfc(x);
    case Intrinsic::kExp: return std::exp(x);
    case Intrinsic::kExpm1: return std::expm1(x);
    case Intrinsic::kFloor: return std::floor(x);
    case Intrinsic::kFmod: return std::fmod(x, y);
    case Intrinsic::kLog: return std::log(x);
    case Intrinsic::kLog1p: return std::log1p(x);
    case Intrinsic::kNegate: return -x;
    case Intrinsic::kPower: return std::pow(x, y);
    case Intrinsic::kRound: return std::nearbyint(x);
    case Intrinsic::kSigmoid: return 1 / (1 + std::exp(-x));
    case Intrinsic::kSin: return std::sin(x);
    case Intrinsic::kSinh: return std::sinh(x);
    case Intrinsic::kSqrt: return std::sqrt(x);
    case Intrinsic::kTan: return std::tan(x);
    case Intrinsic::kTanh: return std::tanh(x);
    case Intrinsic::kTrunc: return std::trunc(x);
    default: CHECK(intrinsic == Intrinsic::kFence) << name_of(intrinsic); return x;
  }
}

Number integral(Intrinsic intrinsic, DataType type, int64_t x) {
  if (intrinsic == Intrinsic::kPopcount)
    return {__builtin_popcountll(static_cast<uint64_t>(x) << (64 - type.bits))};
  CHECK(intrinsic == Intrinsic::kNegate || intrinsic == Intrinsic::kAbs) << name_of(intrinsic);
  if (intrinsic == Intrinsic::kAbs && (x >= 0 || !type.is_signed())) return {x};
  return Number::of(type, fold_integers(BinaryOp::kSub, type, 0, x));
}

}  // namespace

Number Number::of(DataType type, int64_t value) {
  if (type.is_float()) return {0, static_cast<double>(value)};
  if (type.is_bool()) return truth(value != 0);
  const int spare = 64 - type.bits;
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return {type.is_signed() ? static_cast<int64_t>(high) >> spare
                           : static_cast<int64_t>(high >> spare)};
}

Number evaluate(const Expr& expr, const std::function<Number(const Expr&)>& value_of) {
  if (const auto* constant = as<Constant>(expr)) return {constant->integer, constant->real};
  if (as<Variable>(expr) != nullptr || as<Load>(expr) != nullptr) return value_of(expr);
  if (expr.type().is_complex()) {
    const Pair pair = parts_of(expr);
    return {0, evaluate(pair.real, value_of).real,
            evaluate(pair.imaginary_or_zero(), value_of).real};
  }
  const std::vector<Expr>& args = expr->args;
  const DataType type = args.at(0).type();
  const Number a = evaluate(args[0], value_of);
  if (as<Select>(expr) != nullptr) return evaluate(args[a.integer != 0 ? 1 : 2], value_of);
  if (as<Cast>(expr) != nullptr) return converted(a, type, expr.type());
  const Number b = args.size() > 1 ? evaluate(args[1], value_of) : Number();
  if (const auto* binary = as<Binary>(expr)) {
    return type.is_float()
               ? floating(binary->op, a.real, b.real)
               : Number::of(expr.type(), fold_integers(binary->op, type, a.integer, b.integer));
  }
  const auto* call = as<Call>(expr);
  CHECK(call != nullptr) << expr;
  if (type.is_complex()) return real(call->intrinsic == Intrinsic::kReal ? a.real : a.imaginary);
  return type.is_float() ? real(floating(call->intrinsic, a.real, b.real))
                         : integral(call->intrinsic, type, a.integer);
}

}  // namespace tulle::ir
