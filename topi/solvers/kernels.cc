#include "solvers/kernels.h"

#include "kernels/launcher.h"
#include "tulle/base/error.h"

namespace tulle::topi::solvers {
namespace {

using runtime::Function;

constexpr DataType kWide = DataType::floating(64);

Shape vector_shape() { return {size_var("n", int64_t{1} << 20)}; }

Tensor state_placeholder() { return placeholder({int{kSlots}}, kWide, "state"); }

Kernel define_dots(const Target& /*target*/, DataType dtype, bool weighted) {
  const Shape shape = vector_shape();
  const Tensor a = placeholder(shape, dtype, "a");
  const Tensor b = placeholder(shape, dtype, "b");
  const Axis i = reduce_axis(0, shape[0], "i");
  const Expr left = cast(kWide, a(i));
  const Expr right = cast(kWide, weighted ? b(i) * a(i) : b(i));
  const Reducer both{
      [](const auto& x, const auto& y) { return std::vector{x[0] + y[0], x[1] + y[1]}; },
      [](const auto&) { return std::vector(2, constant(kWide, 0)); }};
  const std::vector<Tensor> sums =
      compute(make_axes({}), reduce(both, {left * left, left * right}, {i}), "dots");
  return {"dots", sums, {a, b, sums[0], sums[1]}};
}

Expr add_term(const Expr& sum, const Expr& factor, const Expr& element) {
  return select(factor != 0.0, sum + cast(element.type(), factor) * element, sum);
}

Kernel define_update(const Target& /*target*/, DataType dtype, int terms, bool weighted) {
  const Shape shape = vector_shape();
  const std::vector<Axis> i = make_axes(shape);
  std::vector<Argument> arguments;
  const auto next_vector = [&](const std::string& name) {
    const Tensor vector = placeholder(shape, dtype, name);
    arguments.emplace_back(vector);
    return vector(i[0]);
  };
  Expr value = next_vector("base");
  if (weighted) value = value * next_vector("weights");
  const Tensor state = state_placeholder();
  arguments.emplace_back(state);
  for (int term = 0; term < terms; ++term) {
    const Expr slot = var(concat("slot", term));
    arguments.emplace_back(slot);
    value = add_term(value, state(slot), next_vector(concat("vector", term)));
  }
  const Tensor out = compute(i, {value}, "update")[0];
  arguments.insert(arguments.begin(), out);
  return {"update", {out}, std::move(arguments)};
}

Kernel define_blend(const Target& /*target*/, DataType dtype) {
  const Tensor x = placeholder(vector_shape(), dtype, "x");
  const Tensor y = placeholder(x.shape(), dtype, "y");
  const Expr a = var("a", kWide);
  const Expr b = var("b", kWide);
  const auto value = [&](const std::vector<Expr>& i) {
    const Expr first = add_term(constant(kWide, 0), a, cast(kWide, x(i)));
    return cast(dtype, add_term(first, b, cast(kWide, y(i))));
  };
  const Tensor out = compute(x.shape(), value, "blend");
  return {"blend", {out}, {out, a, x, b, y}};
}

Kernel define_keep(const Target& /*target*/, DataType dtype) {
  const Tensor x = placeholder(vector_shape(), dtype, "x");
  const Tensor old = placeholder(x.shape(), dtype, "old");
  const Tensor state = state_placeholder();
  const auto value = [&](const std::vector<Expr>& i) {
    return select(state(int{kKeep}) != 0.0, x(i), old(i));
  };
  const Tensor out = compute(x.shape(), value, "keep");
  return {"keep", {out}, {out, state, x, old}};
}

Kernel define_reciprocal(const Target& /*target*/, DataType dtype, DataType source) {
  const Tensor x = placeholder(vector_shape(), source, "x");
  const auto value = [&](const std::vector<Expr>& i) {
    return cast(dtype, 1.0 / cast(kWide, x(i)));
  };
  const Tensor out = compute(x.shape(), value, "reciprocal");
  const DataType position = DataType::signed_int(64);
  const Axis i = reduce_axis(0, x.shape()[0], "i");
  const Expr fault =
      select(is_finite(out(i)) && out(i) != 0.0, max_value(position), cast(position, i));
  const Tensor first = compute(make_axes({}), {minimum(fault, {i})}, "first")[0];
  return {"reciprocal", {out, first}, {out, first, x}};
}

Kernel define_transition(const Target& /*target*/, const Transition& transition) {
  const Tensor state = state_placeholder();
  const Tensor sums = placeholder({2}, kWide, "sums");
  StateExpr old;
  for (int slot = 0; slot < kSlots; ++slot) old[slot] = state(slot);
  const StateExpr values = transition.define(old, sums(0), sums(1));
  const auto pick = [&](const std::vector<Expr>& at) {
    Expr value = state(at);
    for (int slot = 0; slot < kSlots; ++slot) {
      if (!values[slot].same_as(old[slot])) value = select(at[0] == slot, values[slot], value);
    }
    return value;
  };
  const Tensor next = compute(state.shape(), pick, transition.name);
  return {transition.name, {next}, {next, state, sums}};
}

}  // namespace

const Function& Kernels::dots(bool weighted) const {
  return compiled(target_, define_dots, dtype_, weighted);
}

const Function& Kernels::update(int terms, bool weighted) const {
  return compiled(target_, define_update, dtype_, terms, weighted);
}

const Function& Kernels::blend() const { return compiled(target_, define_blend, dtype_); }

const Function& Kernels::keep() const { return compiled(target_, define_keep, dtype_); }

const Function& Kernels::reciprocal(DataType source) const {
  return compiled(target_, define_reciprocal, dtype_, source);
}

const Function& Kernels::transition(const Transition& transition) const {
  return compiled(target_, define_transition, transition);
}

}  // namespace tulle::topi::solvers
