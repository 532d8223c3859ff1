#include "tulle/topi/elementwise.h"

#include <limits>
#include <map>

#include "expect.h"
#include "shapes.h"
#include "tulle/base/process.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;
using Formula = std::function<Expr(Values)>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The bits of an integer exponent that one expression takes. Written out, it doubles with each.
constexpr int kExponentBits = 8;

Expr truth(const Expr& x) { return cast(DataType::boolean(), x); }

/// `formula` on operands of one floating type, and without rounding to 16 bits on the way.
Formula in_floats(const Formula& formula) {
  return [formula](Values x) {
    DataType type = common_type(x);
    if (!type.is_float()) type = DataType::floating(32);
    std::vector<Expr> wide;
    for (const Expr& value : x) wide.push_back(cast(working_type(type), cast(type, value)));
    return cast(type, formula(wide));
  };
}

/// As in_floats, but integers stay as they are.
Formula rounded_once(const Formula& formula) {
  return
      [formula](Values x) { return (common_type(x).is_float() ? in_floats(formula) : formula)(x); };
}

/// Multiplies `result` by `base` to the lowest kExponentBits of `exponent`, and squares `base` as
/// often.
void raise(Expr& result, Expr& base, const Expr& exponent) {
  for (int bit = 0; bit < kExponentBits; ++bit) {
    result = result * select((exponent >> bit) & 1, base, 1);
    base = base * base;
  }
}

bool is_small_exponent(const Operand& exponent) {
  const Expr* value = std::get_if<Expr>(&exponent);
  return value != nullptr && constant_value(*value).value_or(-1) >> kExponentBits == 0;
}

Expr power(Values x) {
  if (common_type(x).is_inexact()) return math("power", x);
  if (!is_small_exponent(x[1])) {
    throw TypeError("between single integers the exponent must be a constant from 0 to ",
                    (1 << kExponentBits) - 1, ", but is ", x[1]);
  }
  Expr base = cast((x[0] * x[1]).type(), x[0]);
  Expr result = constant(base.type(), 1);
  raise(result, base, to_index(x[1]));
  return result;
}

// The weights are 0 far below -40, where the limit keeps -infinity from giving NaN.
Expr gelu(Values x) {
  return 0.5 * max(x[0], -40) * math("erfc", {x[0] * -0.70710678118654752440});
}

Expr gelu_tanh(Values x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
  const Expr twice = x[0] * 1.59576912160573071176 * (1 + 0.044715 * x[0] * x[0]);
  return max(x[0], -40) * math("sigmoid", {twice});
}

Expr sign(Values x) {
  if (x[0].type().is_complex()) return select(x[0] == 0, x[0], x[0] / math("abs", x));
  if (!x[0].type().is_float() && !x[0].type().is_signed()) return cast(x[0].type(), truth(x[0]));
  const Expr one = constant(x[0].type(), 1);
  return select(x[0] > 0, one, select(x[0] < 0, -one, math("abs", x)));
}

Expr is_infinite(Values x) {
  if (x[0].type().is_complex())
    return is_infinite({real_part(x[0])}) | is_infinite({imaginary_part(x[0])});
  return x[0].type().is_float() ? math("abs", x) == kInfinity : truth(0);
}

Expr is_finite(Values x) {
  if (x[0].type().is_complex())
    return is_finite({real_part(x[0])}) & is_finite({imaginary_part(x[0])});
  return x[0].type().is_float() ? math("abs", x) < kInfinity : truth(1);
}

Expr leaky_relu(Values x) { return select(x[0] > 0, x[0], x[0] * x[1]); }

struct Operator {
  size_t arity;
  Formula formula;
};

std::map<std::string, Operator> make_operators() {
  std::map<std::string, Operator> table = {
      {"negative", {1, [](Values x) { return -x[0]; }}},
      {"square", {1, [](Values x) { return x[0] * x[0]; }}},
      {"sign", {1, sign}},
      {"conjugate", {1, [](Values x) { return conjugate(x[0]); }}},
      {"real", {1, [](Values x) { return real_part(x[0]); }}},
      {"imag", {1, [](Values x) { return imaginary_part(x[0]); }}},
      {"complex", {2, [](Values x) { return make_complex(x[0], x[1]); }}},
      {"isinf", {1, is_infinite}},
      {"isfinite", {1, is_finite}},
      {"logical_not", {1, [](Values x) { return !x[0]; }}},
      {"bitwise_not", {1, [](Values x) { return ~x[0]; }}},
      {"relu", {1, [](Values x) { return max(x[0], constant(x[0].type(), 0)); }}},
      {"gelu", {1, in_floats(gelu)}},
      {"gelu_tanh", {1, in_floats(gelu_tanh)}},
      {"leaky_relu", {2, leaky_relu}},
      {"add", {2, [](Values x) { return x[0] + x[1]; }}},
      {"subtract", {2, [](Values x) { return x[0] - x[1]; }}},
      {"multiply", {2, [](Values x) { return x[0] * x[1]; }}},
      {"divide",
       {2,
        [](Values x) {
          return common_type(x).is_inexact() ? x[0] / x[1] : trunc_div(x[0], x[1]);
        }}},
      {"floor_divide", {2, rounded_once([](Values x) { return floor_div(x[0], x[1]); })}},
      {"mod", {2, [](Values x) { return trunc_mod(x[0], x[1]); }}},
      {"floor_mod", {2, [](Values x) { return x[0] % x[1]; }}},
      {"power", {2, power}},
      {"atan2", {2, [](Values x) { return math("atan2", x); }}},
      {"maximum", {2, [](Values x) { return max(x[0], x[1]); }}},
      {"minimum", {2, [](Values x) { return min(x[0], x[1]); }}},
      {"left_shift", {2, [](Values x) { return x[0] << x[1]; }}},
      {"right_shift", {2, [](Values x) { return x[0] >> x[1]; }}},
      {"bitwise_and", {2, [](Values x) { return x[0] & x[1]; }}},
      {"bitwise_or", {2, [](Values x) { return x[0] | x[1]; }}},
      {"bitwise_xor", {2, [](Values x) { return x[0] ^ x[1]; }}},
      {"logical_and", {2, [](Values x) { return truth(x[0]) & truth(x[1]); }}},
      {"logical_or", {2, [](Values x) { return truth(x[0]) | truth(x[1]); }}},
      {"logical_xor", {2, [](Values x) { return truth(x[0]) ^ truth(x[1]); }}},
      {"equal", {2, [](Values x) { return x[0] == x[1]; }}},
      {"not_equal", {2, [](Values x) { return x[0] != x[1]; }}},
      {"less", {2, [](Values x) { return x[0] < x[1]; }}},
      {"less_equal", {2, [](Values x) { return x[0] <= x[1]; }}},
      {"greater", {2, [](Values x) { return x[0] > x[1]; }}},
      {"greater_equal", {2, [](Values x) { return x[0] >= x[1]; }}},
      {"where", {3, [](Values x) { return select(x[0], x[1], x[2]); }}},
      {"clip", {3, [](Values x) { return min(max(x[0], x[1]), x[2]); }}},
  };
  const auto named = [](const char* name) { return [name](Values x) { return math(name, x); }; };
  for (const char* exact : {"abs", "ceil", "floor", "isnan", "round", "trunc"})
    table[exact] = {1, named(exact)};
  for (const char* name : {"acos", "asin", "atan", "cos", "cosh", "erf", "exp", "expm1", "log",
                           "log1p", "rsqrt", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh"}) {
    table[name] = {1, rounded_once(named(name))};
  }
  return table;
}

Shape shape_of(const std::vector<Operand>& operands, const std::string& user) {
  std::vector<Shape> shapes;
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) shapes.push_back(tensor->shape());
  }
  return broadcast_shape(shapes, user);
}

std::vector<Expr> elements(const std::vector<Operand>& operands, Values at) {
  std::vector<Expr> values;
  for (const Operand& operand : operands) {
    const auto* tensor = std::get_if<Tensor>(&operand);
    values.push_back(tensor != nullptr ? (*tensor)(broadcast_subscripts(tensor->shape(), at))
                                       : std::get<Expr>(operand));
  }
  return values;
}

/// Exact, and wrapping as a repeated product would. Each stage takes some bits of the exponent, and
/// passes on {the result so far, the squared base}.
Tensor integer_power(const std::vector<Operand>& operands, DataType type) {
  const Shape shape = shape_of(operands, "power");
  std::vector<Tensor> state;
  for (int bit = 0; bit < type.bits; bit += kExponentBits) {
    const std::vector<Axis> axes = make_axes(shape);
    const std::vector<Expr> at(axes.begin(), axes.end());
    const std::vector<Expr> x = elements(operands, at);
    Expr result = state.empty() ? constant(type, 1) : state[0](at);
    Expr base = state.empty() ? cast(type, x[0]) : state[1](at);
    raise(result, base, cast(type, x[1]) >> bit);
    state = compute(axes, {result, base}, "power.step");
  }
  // A negative exponent gives the reciprocal, rounded towards zero.
  const auto finish = [](Values x) {
    return select((x[1] < 0) & (math("abs", {x[0]}) != 1), 0, x[2]);
  };
  return map_elements({operands[0], operands[1], state[0]}, finish, "power");
}

}  // namespace

Shape broadcast_shape(const std::vector<Shape>& shapes, const std::string& user) {
  Shape result;
  for (const Shape& shape : shapes) {
    const Shape before = result;
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t d = 0; d < shape.size(); ++d) {
      Expr& length = result[result.size() - shape.size() + d];
      if (is_one(length)) length = shape[d];
      if (!is_one(shape[d]) && !provably_equal(length, shape[d])) {
        throw ValueError(user, ": the shapes ", shape_text(before), " and ", shape_text(shape),
                         " do not broadcast: ", length, " is not ", shape[d], ", and neither is 1");
      }
    }
  }
  return result;
}

std::vector<Expr> broadcast_subscripts(const Shape& shape, const std::vector<Expr>& at) {
  if (shape.size() > at.size())
    throw ValueError("the shape ", shape_text(shape), " does not broadcast to rank ", at.size());
  std::vector<Expr> subscripts(at.end() - static_cast<ptrdiff_t>(shape.size()), at.end());
  for (size_t d = 0; d < shape.size(); ++d) {
    if (is_one(shape[d])) subscripts[d] = 0;
  }
  return subscripts;
}

Tensor map_elements(const std::vector<Operand>& operands, const Formula& function,
                    const std::string& name) {
  return compute(
      shape_of(operands, name), [&](Values at) { return function(elements(operands, at)); }, name);
}

Expr elementwise_value(const std::string& name, const std::vector<Expr>& values) {
  const auto& operators = made_once([] { return make_operators(); });
  const auto found = operators.find(name);
  if (found == operators.end()) throw ValueError("there is no element-wise operator '", name, "'");
  const auto& [arity, formula] = found->second;
  if (values.size() != arity)
    throw TypeError(name, " takes ", arity, " operand(s), but got ", values.size());
  try {
    return formula(values);
  } catch (const TypeError& error) {
    throw TypeError(name, ": ", error.what());
  }
}

Tensor elementwise(const std::string& name, const std::vector<Operand>& operands) {
  if (name == "power" && operands.size() == 2 && !is_small_exponent(operands[1])) {
    const std::vector<Expr> x = elements(operands, Shape(shape_of(operands, name).size(), 0));
    const DataType type = (x[0] * x[1]).type().stored();
    if (!type.is_inexact()) return integer_power(operands, type);
  }
  return map_elements(operands, [&](Values x) { return elementwise_value(name, x); }, name);
}

Tensor cast_elements(const Tensor& x, DataType type) {
  return map_elements({x}, [&](Values value) { return cast(type, value[0]); }, "cast");
}

Tensor prelu(const Tensor& x, const Tensor& slope, int axis) {
  const int d = checked_axis("prelu", axis, x.rank());
  expect_rank("prelu", "slope", slope, 1);
  expect_same("prelu", "the length of slope", slope.shape()[0], "that of the axis", x.shape()[d]);
  return compute(x.shape(), [&](Values at) { return leaky_relu({x(at), slope(at[d])}); }, "prelu");
}

}  // namespace tulle::topi
