// The operators of tulle/ir/expr.h: type promotion and users' errors, over the checked nodes.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/analyzer.h"
#include "ir/complex.h"
#include "ir/fold.h"
#include "ir/nodes.h"
#include "ir/walk.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

using ir::as;
using ir::BinaryOp;
using ir::Constant;
using ir::Intrinsic;

constexpr DataType kInt32 = DataType::signed_int(32);
constexpr DataType kInt64 = DataType::signed_int(64);
constexpr DataType kFloat32 = DataType::floating(32);
constexpr DataType kFloat64 = DataType::floating(64);

bool holds(DataType type, int64_t value) {
  return ir::as_integer(Constant::make(type, value)) == value && (value >= 0 || type.is_signed());
}

/// Whether this is a floating literal, or a choice between two.
bool adapts(const Expr& value) {
  if (const auto* choice = as<ir::Select>(value)) {
    return adapts(choice->if_true()) && adapts(choice->if_false());
  }
  const auto* constant = as<Constant>(value);
  return constant != nullptr && constant->adapts;
}

/// The type of a size combined with an integer or bool element.
DataType with_size(const Expr& size, DataType element) {
  if (element.is_bool()) return DataType::index();
  const std::optional<int64_t> literal = ir::as_integer(size);
  if (literal && holds(element, *literal)) return element;
  if (element.bits == 64) return element;
  const bool needs_64 =
      element == DataType::unsigned_int(32) || (literal && !holds(kInt32, *literal));
  return needs_64 ? kInt64 : kInt32;
}

DataType common_type(const Expr& a, const Expr& b) {
  const DataType x = a.type();
  const DataType y = b.type();
  if (x == y) return x;
  if (x.is_complex() || y.is_complex()) {
    const auto precision = [](const Expr& e) {
      return e.type().is_inexact() && !adapts(e) ? e.type().part().bits : uint8_t{0};
    };
    return DataType::complex(2 * std::max(precision(a), precision(b)));
  }
  if (x.is_float() && y.is_float()) {
    if (adapts(a)) return y;
    if (adapts(b)) return x;
    return DataType::floating(std::max<uint8_t>({x.bits, y.bits, 32}));
  }
  if (x.is_float() || y.is_float()) return x.is_float() ? x : y;
  if (x.is_index() || y.is_index()) return x.is_index() ? with_size(a, y) : with_size(b, x);
  if (x.is_bool() || y.is_bool()) return x.is_bool() ? y : x;
  if (x.is_signed() == y.is_signed()) return x.bits > y.bits ? x : y;
  const auto [with_sign, without] = x.is_signed() ? std::pair(x, y) : std::pair(y, x);
  if (without.bits == 64) return kFloat64;
  return DataType::signed_int(std::max<uint8_t>(with_sign.bits, without.bits * 2));
}

void expect_real(const std::string& what, DataType type) {
  if (type.is_complex()) throw TypeError(what, " needs real numbers, but got ", type);
}

Expr apply(BinaryOp op, DataType type, const Expr& a, const Expr& b) {
  if (op > BinaryOp::kMul) expect_real(op == BinaryOp::kMod ? "a remainder" : "ordering", type);
  return ir::fold(op, cast(type, a), cast(type, b));
}

Expr arithmetic(BinaryOp op, const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  return apply(op, type.is_bool() ? kInt32 : type, a, b);
}

Expr bitwise(BinaryOp op, const char* symbol, const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  if (type.is_inexact()) {
    throw TypeError("operator ", symbol, " needs integers, but got ", a.type(), " and ", b.type());
  }
  const bool shifts = op == BinaryOp::kShiftLeft || op == BinaryOp::kShiftRight;
  return apply(op, shifts && type.is_bool() ? kInt32 : type, a, b);
}

Expr comparison(BinaryOp op, const Expr& a, const Expr& b) {
  const auto is_size = [](const Expr& e) { return e.type().is_index() && !ir::as_integer(e); };
  DataType type = common_type(a, b);
  if (type.is_complex() && (op == BinaryOp::kEq || op == BinaryOp::kNe)) {
    const auto compared = [&](Expr (*part)(const Expr&)) {
      return comparison(op, part(cast(type, a)), part(cast(type, b)));
    };
    return ir::fold(op == BinaryOp::kEq ? BinaryOp::kAnd : BinaryOp::kOr, compared(real_part),
                    compared(imaginary_part));
  }
  if (type == DataType::unsigned_int(64)) {
    // A negative number must not pass for a large one.
    const Expr& other = a.type() == type ? b : a;
    if (other.type().is_index()) {
      const Expr signed_view = a.type() == type ? ir::fold(op, 0, b) : ir::fold(op, a, 0);
      return select(ir::fold(BinaryOp::kLt, other, 0), signed_view, apply(op, type, a, b));
    }
  } else if (type.is_integer() && (is_size(a) || is_size(b))) {
    const Expr& other = is_size(a) ? b : a;
    if (other.type() != kInt64) return ir::fold(op, to_index(a), to_index(b));
    type = kInt64;
  }
  return apply(op, type, a, b);
}

Expr truth(const Expr& value) { return cast(DataType::boolean(), value); }

Expr as_float(const Expr& value) { return value.type().is_float() ? value : cast(kFloat32, value); }

/// Smith's way, in which no square overflows.
Expr complex_quotient(const Expr& a, const Expr& b) {
  const Expr x = real_part(a);
  const Expr y = imaginary_part(a);
  const auto [c, d] = ir::parts_of(b);
  if (!d.defined()) return make_complex(x / c, y / c);
  const Expr is_wide = math("abs", {c}) >= math("abs", {d});
  const Expr large = select(is_wide, c, d);
  const Expr small = select(is_wide, d, c);
  const Expr ratio = select(large == 0, 0.0, small / large);
  const Expr divisor = large + small * ratio;
  return make_complex(select(is_wide, x + y * ratio, x * ratio + y) / divisor,
                      select(is_wide, y - x * ratio, y * ratio - x) / divisor);
}

Expr complex_math(const std::string& name, const Expr& z) {
  const Expr x = real_part(z);
  const Expr y = imaginary_part(z);
  const auto of = [](const char* function, const Expr& v) { return math(function, {v}); };
  if (name == "isnan") return of("isnan", x) | of("isnan", y);
  if (name == "abs") {
    const Expr large = max(of("abs", x), of("abs", y));
    const Expr ratio = select(large == 0, 0.0, min(of("abs", x), of("abs", y)) / large);
    const Expr infinity = constant(x.type(), HUGE_VAL);
    return select((of("abs", x) == infinity) | (of("abs", y) == infinity), infinity,
                  large * of("sqrt", 1 + ratio * ratio));
  }
  if (name == "exp") {
    return make_complex(of("exp", x) * of("cos", y),
                        select(y == 0, y, of("exp", x) * of("sin", y)));
  }
  if (name == "log") return make_complex(of("log", of("abs", z)), math("atan2", {y, x}));
  if (name != "sqrt") expect_real(name, z.type());
  const Expr large = of("sqrt", 0.5 * of("abs", z) + 0.5 * of("abs", x));
  const Expr small = select(large == 0, y, y / (2 * large));
  const Expr is_below = (y < 0) | (1 / y < 0);  // Also for minus zero.
  return make_complex(select(x >= 0, large, of("abs", small)),
                      select(x >= 0, small, select(is_below, -large, large)));
}

Expr call(Intrinsic intrinsic, const Expr& value) { return ir::Call::make(intrinsic, {value}); }

Expr call(Intrinsic intrinsic, const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  expect_real(name_of(intrinsic), type);
  return ir::Call::make(intrinsic, {as_float(cast(type, a)), as_float(cast(type, b))});
}

/// Undefined unless a few basic operations give this power to about a ULP or two.
Expr simple_power(const Expr& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return simple_power(x * x, 2);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return simple_power(1 / x, 2);
  // As in NumPy and PyTorch, this differs from C's pow at -0 and minus infinity.
  if (exponent == 0.5) return math("sqrt", {x});
  return {};
}

Expr power(const Expr& base, const Expr& exponent) {
  if (const DataType common = common_type(base, exponent); common.is_complex()) {
    const Expr z = cast(common, base);
    const Expr w = cast(common, exponent);
    const auto* number = as<Constant>(w);
    Expr simple = number != nullptr ? simple_power(z, number->real) : Expr();
    if (simple.defined()) return simple;
    const Expr one = constant(common, 1);
    return select(w == 0, one,
                  select((z == 0) & (real_part(w) > 0), z, math("exp", {w * math("log", {z})})));
  }
  const Expr general = call(Intrinsic::kPower, base, exponent);
  const auto* known = as<Constant>(general->args[1]);
  if (known == nullptr) return general;
  // A short float is rounded once, at the end.
  const DataType type = general.type();
  const Expr simple =
      simple_power(cast(type.bits == 16 ? kFloat32 : type, general->args[0]), known->real);
  return simple.defined() ? cast(type, simple) : general;
}

Expr unary_math(const std::string& name, const Expr& x) {
  if (x.type().is_complex()) return complex_math(name, x);
  const bool is_float = x.type().is_float();
  if (name == "isnan") return is_float ? ir::fold(BinaryOp::kNe, x, x) : ir::make_bool(false);
  if (name == "rsqrt") return 1 / call(Intrinsic::kSqrt, as_float(x));
  if (name == "abs")
    return is_float ? call(Intrinsic::kAbs, x) : x.type().is_signed() ? max(x, -x) : x;
  if (name == "popcount") {
    if (!x.type().is_integer()) throw TypeError("popcount needs an integer, but got ", x.type());
    return call(Intrinsic::kPopcount, x);
  }
  for (const Intrinsic f :
       {Intrinsic::kCeil, Intrinsic::kFloor, Intrinsic::kRound, Intrinsic::kTrunc}) {
    if (name == name_of(f)) return is_float ? call(f, x) : x;
  }
  for (const Intrinsic f :
       {Intrinsic::kAcos, Intrinsic::kAsin, Intrinsic::kAtan, Intrinsic::kCos, Intrinsic::kCosh,
        Intrinsic::kErf, Intrinsic::kErfc, Intrinsic::kExp, Intrinsic::kExpm1, Intrinsic::kLog,
        Intrinsic::kLog1p, Intrinsic::kSigmoid, Intrinsic::kSin, Intrinsic::kSinh, Intrinsic::kSqrt,
        Intrinsic::kTan, Intrinsic::kTanh}) {
    if (name == name_of(f)) return call(f, as_float(x));
  }
  throw ValueError("there is no math function '", name, "'");
}

}  // namespace

Expr::Expr(int value) : Expr(int64_t{value}) {}
Expr::Expr(int64_t value) : Expr(Constant::make(DataType::index(), value)) {}
Expr::Expr(double value) : Expr(Constant::make_real(kFloat32, value, true)) {}

DataType Expr::type() const {
  if (!defined()) throw ValueError("an expression is undefined");
  return node_->type;
}

Expr var(const std::string& name, DataType type) {
  return ir::Variable::make(name, type == kInt32 ? DataType::index() : type);
}

Expr size_var(const std::string& name, int64_t typical) {
  if (typical < 0) throw ValueError(name, ": the typical size is negative: ", typical);
  return ir::Variable::make_size(name, typical);
}

Expr thread_count() { return ir::thread_count_variable(); }

Expr thread_index(LoopKind kind) {
  if (!ir::is_thread_loop(kind))
    throw ValueError(ir::name_of(kind), " is not an axis of a block's threads");
  return ir::thread_variable(ir::dimension_of(kind));
}

Expr constant(DataType type, int64_t value) {
  if (type.is_inexact()) return Constant::make_real(type, static_cast<double>(value));
  if (!type.is_bool() && !holds(type, value))
    throw ValueError("the constant ", value, " does not fit in ", type);
  return Constant::make(type, value);
}

Expr constant(DataType type, uint64_t value) {
  const auto bits = static_cast<int64_t>(value);
  if (bits >= 0) return constant(type, bits);
  if (type == DataType::unsigned_int(64)) return Constant::make(type, bits);
  return constant(type, static_cast<double>(value));
}

Expr constant(DataType type, double value) {
  if (type.is_inexact()) return Constant::make_real(type, value);
  if (type.is_bool()) return ir::make_bool(value != 0);
  if (!(std::abs(value) < 0x1p63))
    throw ValueError("the constant ", value, " does not fit in ", type);
  return constant(type, static_cast<int64_t>(value));
}

Expr max_value(DataType type) {
  expect_real("ordering", type);
  if (type == DataType::bfloat16()) return Constant::make_real(type, 0x1.FEp127);
  if (type == DataType::floating(16)) return Constant::make_real(type, 65504);
  if (type == kFloat32) return Constant::make_real(type, std::numeric_limits<float>::max());
  if (type == kFloat64) return Constant::make_real(type, std::numeric_limits<double>::max());
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - type.bits);
  return Constant::make(type, type.is_signed() ? highest : -1);
}

Expr min_value(DataType type) {
  const Expr highest = max_value(type);
  if (type.is_float()) return Constant::make_real(type, -as<Constant>(highest)->real);
  return Constant::make(type, type.is_signed() ? -as<Constant>(highest)->integer - 1 : 0);
}

Expr cast(DataType type, const Expr& value) {
  if (value.type().is_complex() && !type.is_complex()) {
    if (type.is_bool()) return value != 0;
    throw TypeError(value.type().name(), " cannot become ", type,
                    ", which has no imaginary part. Take its real part or its magnitude first");
  }
  if (const auto* choice = as<ir::Select>(value); choice != nullptr && adapts(value)) {
    return select(choice->condition(), cast(type, choice->if_true()),
                  cast(type, choice->if_false()));
  }
  return value.type() == type && !adapts(value) ? value : ir::fold_cast(type, value);
}

Expr make_complex(const Expr& real, const Expr& imaginary) {
  const DataType common = common_type(real, imaginary);
  expect_real("a part of a complex number", common);
  const DataType type = common == kFloat64 ? kFloat64 : kFloat32;
  return ir::Call::make(Intrinsic::kComplex, {cast(type, real), cast(type, imaginary)});
}

Expr real_part(const Expr& value) {
  return value.type().is_complex() ? ir::parts_of(value).real : value;
}

Expr imaginary_part(const Expr& value) {
  return value.type().is_complex() ? ir::parts_of(value).imaginary_or_zero()
                                   : constant(value.type(), 0);
}

Expr conjugate(const Expr& value) {
  if (!value.type().is_complex()) return value;
  const ir::Pair pair = ir::parts_of(value);
  return pair.imaginary.defined() ? make_complex(pair.real, -pair.imaginary) : value;
}

Expr to_index(const Expr& value) {
  const DataType type = value.type();
  if (type.is_index()) return value;
  if (type.is_inexact()) {
    throw TypeError("a size or subscript must be an integer, but ", value, " is ", type);
  }
  // Unsigned arithmetic is left to wrap, as hashes need, except for the distance between offsets.
  if (const auto* gap = ir::as_binary(value, BinaryOp::kSub)) {
    const auto* last = as<ir::Load>(gap->a());
    const auto* first = as<ir::Load>(gap->b());
    if (first != nullptr && last != nullptr && first->buffer == last->buffer)
      return to_index(gap->a()) - to_index(gap->b());
  }
  if (type.is_signed()) {
    if (const auto* narrowed = as<ir::Cast>(value); narrowed != nullptr && type.bits >= 32) {
      const DataType from = narrowed->value().type();
      if (from.is_index() || (from.is_signed() && from.bits <= type.bits)) {
        return to_index(narrowed->value());
      }
    }
    const auto* binary = as<ir::Binary>(value);
    if (binary != nullptr && binary->op <= BinaryOp::kMax) {
      return ir::fold(binary->op, to_index(binary->a()), to_index(binary->b()));
    }
    if (const auto* choice = as<ir::Select>(value)) {
      return ir::Select::make(choice->condition(), to_index(choice->if_true()),
                              to_index(choice->if_false()));
    }
  }
  return cast(DataType::index(), value);
}

Expr operator+(const Expr& a, const Expr& b) { return arithmetic(BinaryOp::kAdd, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return arithmetic(BinaryOp::kSub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return arithmetic(BinaryOp::kMul, a, b); }

Expr operator/(const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  if (type.is_complex()) return complex_quotient(cast(type, a), cast(type, b));
  return arithmetic(BinaryOp::kDiv, a, b);
}

Expr operator%(const Expr& a, const Expr& b) {
  if (!common_type(a, b).is_float()) return arithmetic(BinaryOp::kMod, a, b);
  const Expr rest = trunc_mod(a, b);
  return select(rest == 0, select(b < 0, -0.0, 0.0), select((rest < 0) != (b < 0), rest + b, rest));
}

Expr operator-(const Expr& a) {
  if (!a.type().is_inexact()) return 0 - a;
  const auto* number = as<Constant>(a);
  return number != nullptr ? Constant::make_real(a.type(), -number->real, number->adapts)
                           : call(Intrinsic::kNegate, a);
}

Expr floor_div(const Expr& a, const Expr& b) {
  expect_real("rounding", common_type(a, b));
  if (!common_type(a, b).is_float()) return a / b;
  // Rounding a / b first would make 1 // 0.1 ten rather than nine.
  const Expr rest = trunc_mod(a, b);
  const Expr truncated = call(Intrinsic::kRound, (a - rest) / b);
  const Expr whole = truncated - select((rest != 0) & ((rest < 0) != (b < 0)), 1.0, 0.0);
  // A zero has the sign of the quotient.
  return select(b == 0, a / b, select(whole == 0, a / b * 0, whole));
}

Expr ceil_div(const Expr& a, const Expr& b) { return (a + (b - 1)) / b; }

Expr trunc_div(const Expr& a, const Expr& b) {
  if (common_type(a, b).is_float()) return call(Intrinsic::kTrunc, a / b);
  return (a - trunc_mod(a, b)) / b;
}

Expr trunc_mod(const Expr& a, const Expr& b) {
  if (common_type(a, b).is_float()) return call(Intrinsic::kFmod, a, b);
  const Expr rest = a % b;
  return select(rest != 0 && (a < 0) != (b < 0), rest - b, rest);
}

Expr min(const Expr& a, const Expr& b) { return apply(BinaryOp::kMin, common_type(a, b), a, b); }
Expr max(const Expr& a, const Expr& b) { return apply(BinaryOp::kMax, common_type(a, b), a, b); }

Expr operator==(const Expr& a, const Expr& b) { return comparison(BinaryOp::kEq, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return comparison(BinaryOp::kNe, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return comparison(BinaryOp::kLt, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return comparison(BinaryOp::kLe, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

Expr operator&&(const Expr& a, const Expr& b) {
  const Expr second = truth(b);
  return second->reads_memory ? select(a, second, ir::make_bool(false)) : truth(a) & second;
}

Expr operator||(const Expr& a, const Expr& b) {
  const Expr second = truth(b);
  return second->reads_memory ? select(a, ir::make_bool(true), second) : truth(a) | second;
}

Expr operator!(const Expr& a) { return ir::negate(truth(a)); }

Expr operator&(const Expr& a, const Expr& b) { return bitwise(BinaryOp::kAnd, "&", a, b); }
Expr operator|(const Expr& a, const Expr& b) { return bitwise(BinaryOp::kOr, "|", a, b); }
Expr operator^(const Expr& a, const Expr& b) { return bitwise(BinaryOp::kXor, "^", a, b); }
Expr operator<<(const Expr& a, const Expr& b) { return bitwise(BinaryOp::kShiftLeft, "<<", a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return bitwise(BinaryOp::kShiftRight, ">>", a, b); }

Expr operator~(const Expr& a) {
  if (a.type().is_inexact()) throw TypeError("operator ~ needs an integer, but got ", a.type());
  return a ^ Constant::make(a.type(), -1);
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  const DataType type = common_type(if_true, if_false);
  const Expr test = truth(condition);
  if (const std::optional<int64_t> known = ir::as_integer(test)) {
    return cast(type, *known != 0 ? if_true : if_false);
  }
  if (adapts(if_true) && adapts(if_false)) return ir::Select::make(test, if_true, if_false);
  return ir::Select::make(test, cast(type, if_true), cast(type, if_false));
}

Expr math(const std::string& name, const std::vector<Expr>& args) {
  const size_t arity = name == "atan2" || name == "fmod" || name == "power" ? 2 : 1;
  if (args.size() != arity) {
    throw TypeError(name, " takes ", arity, " argument(s), but got ", args.size());
  }
  if (name == "fmod") return trunc_mod(args[0], args[1]);
  if (name == "atan2") return call(Intrinsic::kAtan2, args[0], args[1]);
  if (name == "power") return power(args[0], args[1]);
  return unary_math(name, args[0]);
}

std::optional<int64_t> constant_value(const Expr& value) {
  return value.type().is_inexact() ? std::nullopt : ir::as_integer(ir::Analyzer().simplify(value));
}

std::optional<int64_t> typical_value(const Expr& size) {
  return constant_value(ir::rewrite_exprs(size, [](const Expr& node) {
    const auto* variable = ir::as<ir::Variable>(node);
    return variable != nullptr && variable->typical >= 0 ? Expr(variable->typical) : node;
  }));
}

bool provably_equal(const Expr& a, const Expr& b) {
  return ir::equal(a, b) || constant_value(to_index(a) - to_index(b)) == 0;
}

}  // namespace tulle
