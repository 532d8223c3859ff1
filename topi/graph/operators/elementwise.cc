// Element-wise operators. Operands broadcast, and types promote as in NumPy. At a kink, the
// gradient is the one that PyTorch picks.
#include "tulle/topi/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/draft.h"
#include "graph/operators/entrywise.h"
#include "graph/operators/parts.h"
#include "shapes.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using Tensors = std::vector<Tensor>;

constexpr DataType kBool = DataType::boolean();
constexpr DataType kFloat64 = DataType::floating(64);
constexpr DataType kUInt64 = DataType::unsigned_int(64);
constexpr double kPi = 3.14159265358979323846;

// How NumPy types an operator. Each applies topi's `formula` in that way.

using Typing = Tensor (*)(const std::string& formula, const Tensors& x);

std::vector<DataType> types_of(const Tensors& x) {
  std::vector<DataType> types;
  for (const Tensor& each : x) types.push_back(each.dtype());
  return types;
}

DataType common(const Tensors& x) { return promoted(types_of(x)); }

Tensor computed_in(DataType dtype, const std::string& formula, const Tensors& x) {
  std::vector<topi::Operand> operands;
  for (const Tensor& each : x) operands.emplace_back(in_type(dtype, each));
  return elementwise(formula, operands);
}

/// In the common type, with int8 for booleans.
Tensor number(const std::string& formula, const Tensors& x) {
  return computed_in(common(x).is_bool() ? DataType::signed_int(8) : common(x), formula, x);
}

/// In the common type.
Tensor same(const std::string& formula, const Tensors& x) {
  return in_type(common(x), number(formula, x));
}

/// In the type of its real part.
Tensor magnitude(const std::string& formula, const Tensors& x) {
  return in_type(common(x).part(), number(formula, x));
}

/// In the common type, which is not bool.
Tensor with_sign(const std::string& formula, const Tensors& x) {
  if (common(x).is_bool())
    throw TypeError(formula, ": takes no booleans; use the logical operators, or astype");
  return same(formula, x);
}

Tensor floating(const std::string& formula, const Tensors& x) {
  return computed_in(floating_type(types_of(x)), formula, x);
}

Tensor quotient(const std::string& formula, const Tensors& x) {
  return computed_in(common(x).is_inexact() ? common(x) : kFloat64, formula, x);
}

Tensor logical(const std::string& formula, const Tensors& x) {
  return computed_in(kBool, formula, x);
}

Tensor inverse(const std::string& formula, const Tensors& x) {
  return elementwise(x[0].dtype().is_bool() ? "logical_not" : formula, {x[0]});
}

/// Exact also between uint64 and a signed type, whose common type is float64.
Tensor comparison(const std::string& formula, const Tensors& x) {
  if (x[0].dtype().is_float() || x[1].dtype().is_float() || common(x) != kFloat64)
    return number(formula, x);
  const Tensor is_negative = elementwise("less", {x[x[0].dtype() == kUInt64 ? 1 : 0], Expr(0)});
  return elementwise("where", {is_negative, number(formula, x), computed_in(kUInt64, formula, x)});
}

Tensor choosing(const std::string& formula, const Tensors& x) {
  const DataType dtype = promoted(x[1].dtype(), x[2].dtype());
  return elementwise(formula, {in_type(kBool, x[0]), in_type(dtype, x[1]), in_type(dtype, x[2])});
}

// How literals get their type.

/// Those from `first` on take the type of the others there; with `widens`, a wider one if they
/// must.
std::vector<Value> typed(const Application& application, size_t first, bool widens) {
  const auto& [graph, op, arguments, attributes] = application;
  DataType dtype = kBool;
  for (size_t i = first; i < arguments.size(); ++i) {
    if (const Value* value = arguments[i].value()) dtype = promoted(dtype, value->dtype());
  }
  for (size_t i = first; i < arguments.size(); ++i) {
    if (const Literal* literal = arguments[i].literal())
      dtype = beside_number(dtype, literal->dtype);
  }
  std::vector<Value> operands;
  operands.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Literal* literal = arguments[i].literal();
    if (literal == nullptr || i < first) {
      operands.push_back(application[i]);
      continue;
    }
    DataType own = dtype;
    for (const DataType wider : {DataType::signed_int(64), kUInt64, kFloat64}) {
      if (widens && !holds(own, *literal)) own = wider;
    }
    operands.push_back(graph.number(*literal, own, op.name + ": an operand"));
  }
  return operands;
}

template <size_t kFirst, bool kWidens>
std::vector<Value> expand(const Application& application) {
  const auto& [graph, op, arguments, attributes] = application;
  return {record_elementwise(graph, op.name, typed(application, kFirst, kWidens), attributes)};
}

/// As constants, these exponents need no logarithm.
bool is_plain_exponent(double exponent, DataType dtype) {
  if (!dtype.is_inexact()) return exponent < 256;
  constexpr std::array kPlain = {1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 0.5};
  return std::count(kPlain.begin(), kPlain.end(), exponent) != 0;
}

/// As in SciPy, one exponent for a whole sparse matrix acts on its entries. But 0 gives ones
/// everywhere, as in NumPy.
std::vector<Value> expand_power(const Application& application) {
  const auto& [graph, op, arguments, attributes] = application;
  if (arguments.size() != 2 || arguments[0].literal() != nullptr)
    return expand<0, false>(application);
  const Literal* literal = arguments[1].literal();
  std::optional<runtime::Value> known;
  if (literal != nullptr) {
    known = literal->number;
  } else if (application[1].type().kind == Type::Kind::kNumber) {
    known = graph.known_number(application[1].ref().position);
  }
  const double exponent =
      known && (literal == nullptr || literal->imaginary == 0) ? known->as_float() : 1;
  const Value base = exponent == 0 ? densified(application[0], op.name) : application[0];
  if (literal != nullptr && !literal->dtype.is_bool() && literal->imaginary == 0) {
    const DataType dtype = beside_number(base.dtype(), literal->dtype);
    if (!dtype.is_inexact() && exponent < 0)
      throw ValueError("power: integers take no negative exponent, but b is ", shown(*literal));
    if (is_plain_exponent(exponent, dtype) && holds(dtype, *literal)) {
      const Attribute plain = exponent == 0.5 ? Attribute(exponent) : static_cast<int>(exponent);
      return {record_elementwise(graph, "constant_power", {base},
                                 {{"exponent", plain}, {"dtype", dtype}})};
    }
  }
  return expand<0, false>({graph, op, {base, arguments[1]}, attributes});
}

Results define_constant_power(const Call& call) {
  const Attribute& exponent = call["exponent"];
  const bool is_whole = std::holds_alternative<int64_t>(exponent.contents());
  return elementwise("power", {in_type(call["dtype"].dtype(), call.x()),
                               is_whole ? Expr(exponent.integer()) : Expr(exponent.number())});
}

Results define_gelu(const Call& call) {
  const int how = choice(call["approximate"], {"none", "tanh"}, "gelu: approximate");
  return floating(how == 0 ? "gelu" : "gelu_tanh", {call.x()});
}

Results define_detach(const Call& call) {
  if (call.count() > 1 && !same_shape(sizes_of(call.operands[0]), call.x(1).shape()))
    throw ValueError("detach: the two operands must have one shape");
  return std::visit([](const auto& x) { return Results(x); }, call.operands[0]);
}

// Gradients.

Value of(const char* name, const Value& x) { return apply(name, {x}); }
Value squared(const Value& x) { return power(x, 2); }
Value flat(S s) { return zeros_like(s.dy()); }
Value negated(S s) { return -s.dy(); }
Value in_result_type(S s, int operand) { return astype(s.operands[operand], s.y().dtype()); }
Value slope_of_arcsin(S s) { return of("rsqrt", (1 - s.x()) * (1 + s.x())); }

Value of_arctan2(S s) {
  const Value a = in_result_type(s, 0);
  const Value b = in_result_type(s, 1);
  const Value squares = squared(a) + squared(b);
  return where(squares == 0, 0, s.dy() * (s.position == 0 ? b : -a) / squares);
}

/// A tie is shared.
Value of_extreme(S s) {
  const Value loses = s.name == "maximum" ? s.x() < s.other() : s.x() > s.other();
  return where(loses, 0, where(s.x() == s.other(), s.dy() / 2, s.dy()));
}

/// At a bound that is a number the gradient is zero, and with an array it is shared.
Value of_clip(S s) {
  const Value& x = s.operands[0];
  const Value& low = s.operands[1];
  const Value& high = s.operands[2];
  if (low.type().kind == Type::Kind::kNumber && high.type().kind == Type::Kind::kNumber) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Value inside = ((x > low) | (low == -kInfinity)) & ((x < high) | (high == kInfinity));
    return where(inside & ~of("isnan", x), s.dy(), 0);
  }
  const std::array ties{(x == low) | (x == high), x == low, x == high};
  const std::array chosen{~((x < low) | (x > high)), (x < low) & (low <= high),
                          ((x > high) & (low <= high)) | (low > high)};
  return where(ties.at(s.position) & (low < high), s.dy() / 2,
               where(chosen.at(s.position), s.dy(), 0));
}

Value of_power(S s) {
  const Value a = in_result_type(s, 0);
  const Value b = in_result_type(s, 1);
  if (s.position == 0) return where(b == 0, 0, s.dy() * b * power(a, b - 1));
  return where((a == 0) & (b >= 0), 0, s.dy() * s.y() * log(a));
}

Value of_constant_power(S s) {
  const double exponent = s["exponent"].number();
  return exponent == 1 ? s.dy() : s.dy() * exponent * power(s.x(), exponent - 1);
}

Value of_gelu(S s) {
  const Value x = widened(s.x());
  if (s["approximate"].text() == "none") {
    const Value density = exp(-0.5 * squared(x)) / std::sqrt(2 * kPi);
    return s.dy() * (0.5 * (1 + of("erf", x / std::sqrt(2.0))) + x * density);
  }
  constexpr double kCubic = 0.044715;
  const double scale = std::sqrt(2 / kPi);
  const Value t = tanh(scale * (x + kCubic * power(x, 3)));
  return s.dy() * 0.5 * (1 + t + x * (1 - squared(t)) * scale * (1 + 3 * kCubic * squared(x)));
}

/// An operator without attributes.
struct Row {
  const char* name;
  const char* operands;
  Typing typing;
  std::vector<Rule> gradient = {};
  /// topi's name for it, if that is another.
  const char* formula = nullptr;
};

std::vector<Row> unary_rows() {
  return {
      {"negative", "d", with_sign, {negated}},
      {"abs", "d", magnitude, {[](S s) { return s.dy() * of("sign", s.x()); }}},
      {"conjugate", "d", same, {passed}},
      {"real", "d", magnitude, {passed}},
      {"imag", "d", magnitude, {flat}},
      {"sign", "d", with_sign, {flat}},
      {"square", "d", number, {[](S s) { return s.dy() * (2 * s.x()); }}},
      {"floor", "d", same, {flat}},
      {"ceil", "d", same, {flat}},
      {"trunc", "d", same, {flat}},
      {"round", "d", same, {flat}},
      {"relu", "d", same, {[](S s) { return where(s.y() <= 0, 0, s.dy()); }}},
      {"sqrt", "d", floating, {[](S s) { return s.dy() / (2 * s.y()); }}},
      {"rsqrt", "d", floating, {[](S s) { return -0.5 * s.dy() * power(s.y(), 3); }}},
      {"exp", "d", floating, {[](S s) { return s.dy() * s.y(); }}},
      {"expm1", "d", floating, {[](S s) { return s.dy() * exp(s.x()); }}},
      {"log", "d", floating, {[](S s) { return s.dy() / s.x(); }}},
      {"log1p", "d", floating, {[](S s) { return s.dy() / (1 + s.x()); }}},
      {"sigmoid", "d", floating, {[](S s) { return s.dy() * s.y() * (1 - s.y()); }}},
      {"erf", "d", floating, {[](S s) {
         return s.dy() * (2 / std::sqrt(kPi)) * exp(-squared(s.x()));
       }}},
      {"sin", "d", floating, {[](S s) { return s.dy() * of("cos", s.x()); }}},
      {"cos", "d", floating, {[](S s) { return -s.dy() * of("sin", s.x()); }}},
      {"tan", "d", floating, {[](S s) { return s.dy() * (1 + squared(s.y())); }}},
      {"arcsin", "d", floating, {[](S s) { return s.dy() * slope_of_arcsin(s); }}, "asin"},
      {"arccos", "d", floating, {[](S s) { return -s.dy() * slope_of_arcsin(s); }}, "acos"},
      {"arctan", "d", floating, {[](S s) { return s.dy() / (1 + squared(s.x())); }}, "atan"},
      {"sinh", "d", floating, {[](S s) { return s.dy() * of("cosh", s.x()); }}},
      {"cosh", "d", floating, {[](S s) { return s.dy() * of("sinh", s.x()); }}},
      {"tanh", "d", floating, {[](S s) { return s.dy() * (1 - squared(s.y())); }}},
      {"isnan", "d", number},
      {"isinf", "d", number},
      {"isfinite", "d", number},
      {"logical_not", "d", logical},
      {"invert", "d", inverse, {}, "bitwise_not"},
  };
}

std::vector<Row> other_rows() {
  return {
      {"add", "dd", same, {passed}},
      {"subtract", "dd", with_sign, {passed, negated}},
      {"multiply", "dd", same, {[](S s) { return s.dy() * s.other(); }}},
      {"divide",
       "dd",
       quotient,
       {[](S s) { return s.dy() / s.other(); },
        [](S s) { return -s.dy() * (s.other() / s.x() / s.x()); }}},
      {"floor_divide", "dd", number, {flat}},
      {"mod",
       "dd",
       number,
       {passed, [](S s) { return -s.dy() * apply("floor_divide", {s.other(), s.x()}); }},
       "floor_mod"},
      {"fmod",
       "dd",
       number,
       {passed, [](S s) { return -s.dy() * of("round", (s.other() - s.y()) / s.x()); }},
       "mod"},
      {"power", "dd", number, {of_power}},
      {"maximum", "dd", same, {of_extreme}},
      {"minimum", "dd", same, {of_extreme}},
      {"arctan2", "dd", floating, {of_arctan2}, "atan2"},
      {"complex", "dd", number},
      {"leaky_relu",
       "dd",
       number,
       {[](S s) { return where(s.x() > 0, s.dy(), s.dy() * s.other()); },
        [](S s) { return where(s.other() > 0, 0, s.dy() * s.other()); }}},
      {"equal", "dd", comparison},
      {"not_equal", "dd", comparison},
      {"less", "dd", comparison},
      {"less_equal", "dd", comparison},
      {"greater", "dd", comparison},
      {"greater_equal", "dd", comparison},
      {"logical_and", "dd", logical},
      {"logical_or", "dd", logical},
      {"logical_xor", "dd", logical},
      {"bitwise_and", "dd", same},
      {"bitwise_or", "dd", same},
      {"bitwise_xor", "dd", same},
      {"left_shift", "dd", number},
      {"right_shift", "dd", number},
      {"clip", "ddd", same, {of_clip}},
      {"where",
       "ddd",
       choosing,
       {nullptr, [](S s) { return where(s.operands[0], s.dy(), 0); },
        [](S s) { return where(s.operands[0], 0, s.dy()); }}},
  };
}

Operator operator_of(const Row& row) {
  const std::string formula = row.formula != nullptr ? row.formula : row.name;
  const auto define = [formula, typing = row.typing](const Call& call) {
    Tensors operands;
    for (int i = 0; i < call.count(); ++i) operands.push_back(call.x(i));
    return typing(formula, operands);
  };
  Operator op{row.name, row.operands, "", broadcast_operands, define, row.gradient};
  // The results of these do not depend on the width of an integer operand.
  const bool widens = row.typing == quotient || row.typing == logical || row.typing == comparison;
  op.expand = widens ? expand<0, true> : expand<0, false>;
  if (op.name == "where") op.expand = expand<1, false>;
  if (op.name == "power") op.expand = expand_power;
  return op;
}

}  // namespace

void add_elementwise(Table& table) {
  const size_t first = table.size();
  for (const std::vector<Row>& rows : {unary_rows(), other_rows()})
    std::transform(rows.begin(), rows.end(), std::back_inserter(table), operator_of);
  const auto define_astype = [](const Call& call) {
    return in_type(call["dtype"].dtype(), call.x());
  };
  constexpr auto kExpand = expand<0, false>;
  table.insert(
      table.end(),
      {{"astype", "d", "dtype", nullptr, define_astype, {passed}, kExpand},
       {"gelu", "d", "approximate", nullptr, define_gelu, {of_gelu}, kExpand},
       {"constant_power",
        "d",
        "exponent dtype",
        nullptr,
        define_constant_power,
        {of_constant_power}},
       // It stops gradients, as for the steps that a function takes under torch.no_grad().
       // After an update in place, they go on to the second operand, which is the former value.
       {"detach", "a|d", "", broadcast_operands, define_detach, {nullptr, passed}}});
  for (size_t i = first; i < table.size(); ++i) table[i].is_elementwise = true;
}

}  // namespace tulle::topi::graph
