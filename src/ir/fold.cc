#include "ir/fold.h"

#include <algorithm>
#include <cstdlib>

namespace tulle::ir {
namespace {

/// `other op constant` where that is one of its operands; else undefined.
Expr absorb(BinaryOp op, const Expr& other, const Expr& constant) {
  const bool zero = is_integer(constant, 0);
  const bool one = is_integer(constant, 1);
  const bool truth = one && constant.type().is_bool();
  switch (op) {
    case BinaryOp::kAdd:
    case BinaryOp::kSub:
    case BinaryOp::kXor: return zero ? other : Expr();
    case BinaryOp::kMul:
    case BinaryOp::kDiv: return one ? other : zero ? constant : Expr();
    case BinaryOp::kAnd: return truth ? other : zero ? constant : Expr();
    case BinaryOp::kOr: return zero ? other : truth ? constant : Expr();
    default: return {};
  }
}

}  // namespace

int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t next_power_of_two(int64_t value) {
  int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

int64_t fold_integers(BinaryOp op, DataType type, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto bits = [](uint64_t value) { return static_cast<int64_t>(value); };
  const bool is_signed = type.is_signed();
  const bool less = is_signed ? a < b : x < y;
  switch (op) {
    case BinaryOp::kAdd: return bits(x + y);
    case BinaryOp::kSub: return bits(x - y);
    case BinaryOp::kMul: return bits(x * y);
    case BinaryOp::kDiv: return is_signed || y == 0 ? floor_div(a, b) : bits(x / y);
    case BinaryOp::kMod: return is_signed || y == 0 ? floor_mod(a, b) : bits(x % y);
    case BinaryOp::kMin: return less ? a : b;
    case BinaryOp::kMax: return less ? b : a;
    case BinaryOp::kAnd: return bits(x & y);
    case BinaryOp::kOr: return bits(x | y);
    case BinaryOp::kXor: return bits(x ^ y);
    case BinaryOp::kShiftLeft: return y >= type.bits ? 0 : bits(x << y);
    case BinaryOp::kShiftRight:
      if (is_signed) return a >> std::min<uint64_t>(y, 63);
      return y >= type.bits ? 0 : bits(x >> y);
    case BinaryOp::kEq: return a == b ? 1 : 0;
    case BinaryOp::kNe: return a != b ? 1 : 0;
    case BinaryOp::kLt: return less ? 1 : 0;
    case BinaryOp::kLe: return less || a == b ? 1 : 0;
  }
  return 0;
}

Expr fold(BinaryOp op, const Expr& a, const Expr& b) {
  const std::optional<int64_t> x = as_integer(a);
  const std::optional<int64_t> y = as_integer(b);
  if (x && y) {
    return Constant::make(is_comparison(op) ? DataType::boolean() : a.type(),
                          fold_integers(op, a.type(), *x, *y));
  }
  Expr result;
  if (y) result = absorb(op, a, b);
  if (x && op != BinaryOp::kSub && op != BinaryOp::kDiv) result = absorb(op, b, a);
  return result.defined() ? result : Binary::make(op, a, b);
}

Expr fold_cast(DataType type, const Expr& value) {
  const auto* constant = as<Constant>(value);
  if (constant != nullptr && constant->adapts && type.is_inexact()) {
    return Constant::make_real(type, constant->real);
  }
  if (value.type() == type) return value;
  if (const std::optional<int64_t> integer = as_integer(value)) {
    if (!type.is_inexact()) return Constant::make(type, *integer);
    // Beyond 2^53 the detour through a double would round twice.
    constexpr int64_t kExact = int64_t{1} << 53;
    if (*integer < kExact && *integer > (value.type().is_signed() ? -kExact : -1)) {
      return Constant::make_real(type, static_cast<double>(*integer));
    }
  }
  // A detour through int64 or index changes no narrower integer.
  const auto* inner = as<Cast>(value);
  if (inner != nullptr && value.type().is_signed() && value.type().bits == 64 &&
      inner->value().type().is_signed() && type.is_integer()) {
    return fold_cast(type, inner->value());
  }
  return Cast::make(type, value);
}

Expr negate(const Expr& condition) {
  const auto* binary = as<Binary>(condition);
  if (binary != nullptr && binary->op == BinaryOp::kXor && is_integer(binary->b(), 1)) {
    return binary->a();
  }
  // With NaN, "not less" is not "at least".
  if (binary != nullptr && !binary->a().type().is_float()) {
    switch (binary->op) {
      case BinaryOp::kEq: return Binary::make(BinaryOp::kNe, binary->a(), binary->b());
      case BinaryOp::kNe: return Binary::make(BinaryOp::kEq, binary->a(), binary->b());
      case BinaryOp::kLt: return Binary::make(BinaryOp::kLe, binary->b(), binary->a());
      case BinaryOp::kLe: return Binary::make(BinaryOp::kLt, binary->b(), binary->a());
      default: break;
    }
  }
  const int lanes = condition.type().lanes;
  return fold(BinaryOp::kXor, condition,
              lanes > 1 ? Broadcast::make(make_bool(true), lanes) : make_bool(true));
}

}  // namespace tulle::ir
