#include "solvers/kernels.h"

#include "kernels/launcher.h"
#include "kernels/sums.h"
#include "tulle/base/error.h"

namespace tulle::topi::solvers {
namespace {

using runtime::Function;

constexpr DataType kWide = DataType::floating(64);

Expr slot_of(const Tensor& state, const Expr& slot, DataType dtype) {
  return dtype.is_complex() ? make_complex(state(slot), state(slot + int{kSlots})) : state(slot);
}

Kernel define_dots(const Target& /*target*/, DataType dtype, bool weighted) {
  const Shape shape = vector_shape();
  const Tensor a = placeholder(shape, dtype, "a");
  const Tensor b = placeholder(shape, dtype, "b");
  const Axis i = reduce_axis(0, shape[0], "i");
  const Expr left = cast(dtype.with_precision(64), a(i));
  const Expr right = cast(left.type(), weighted ? b(i) * a(i) : b(i));
  const Expr squares = real_part(conjugate(left) * left);
  const std::vector<Tensor> sums = compute(
      make_axes({}), reduce(sums_side_by_side(), {squares, conjugate(left) * right}, {i}), "dots");
  return {"dots", sums, {a, b, sums[0], sums[1]}};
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
    value = add_term(value, slot_of(state, slot, dtype), next_vector(concat("vector", term)));
  }
  const Tensor out = compute(i, {value}, "update")[0];
  arguments.insert(arguments.begin(), out);
  return {"update", {out}, std::move(arguments)};
}

Kernel define_blend(const Target& /*target*/, DataType dtype, int terms) {
  const Shape shape = vector_shape();
  const std::vector<Axis> i = make_axes(shape);
  std::vector<Argument> arguments;
  Expr value = constant(dtype.with_precision(64), 0);
  for (int term = 0; term < terms; ++term) {
    const Expr factor = var(concat("factor", term), kWide);
    const Tensor vector = placeholder(shape, dtype, concat("vector", term));
    arguments.insert(arguments.end(), {factor, vector});
    value = add_term(value, factor, cast(value.type(), vector(i[0])));
  }
  const Tensor out = compute(i, {cast(dtype, value)}, "blend")[0];
  arguments.insert(arguments.begin(), out);
  return {"blend", {out}, std::move(arguments)};
}

Tensor basis_placeholder(DataType dtype) {
  return placeholder({size_var("rows", 16), vector_shape()[0]}, dtype, "basis");
}

Kernel define_projection(const Target& /*target*/, DataType dtype) {
  const Tensor basis = basis_placeholder(dtype);
  const Tensor w = placeholder({basis.shape()[1]}, dtype, "w");
  const Axis i = reduce_axis(0, w.shape()[0], "i");
  const auto wide = [&](const Expr& x) { return cast(dtype.with_precision(64), x); };
  const auto dot = [&](const std::vector<Expr>& at) {
    return sum(conjugate(wide(basis(at[0], i))) * wide(w(i)), {i});
  };
  const Tensor dots = compute({basis.shape()[0]}, dot, "dots");
  const auto part = [&](const std::vector<Expr>& at) {
    return select(at[1] == 0, real_part(dots(at[0])), imaginary_part(dots(at[0])));
  };
  const Tensor parts = compute({basis.shape()[0], 2}, part, "parts");
  return {"project", {parts}, {parts, basis, w}};
}

Kernel define_taking_off(const Target& /*target*/, DataType dtype) {
  const Tensor basis = basis_placeholder(dtype);
  const Tensor w = placeholder({basis.shape()[1]}, dtype, "w");
  const Tensor parts = placeholder({basis.shape()[0], 2}, kWide, "parts");
  const Axis j = reduce_axis(0, basis.shape()[0], "j");
  const Expr factor = dtype.is_complex() ? make_complex(parts(j, 0), parts(j, 1)) : parts(j, 0);
  const auto total = [&](const std::vector<Expr>& at) {
    return sum(cast(dtype, factor) * basis(j, at[0]), {j});
  };
  const Tensor sums = compute(w.shape(), total, "sums");
  const Tensor out =
      compute(w.shape(), [&](const std::vector<Expr>& at) { return w(at) - sums(at); }, "rest");
  return {"take_off", {out}, {out, w, basis, parts}};
}

Kernel define_cast(const Target& /*target*/, DataType from, DataType to) {
  const Tensor x = placeholder(vector_shape(), from, "x");
  const Tensor out =
      compute(x.shape(), [&](const std::vector<Expr>& i) { return cast(to, x(i)); }, "cast");
  return {"cast", {out}, {out, x}};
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
    return cast(dtype, 1.0 / cast(source.with_precision(64), x(i)));
  };
  const Tensor out = compute(x.shape(), value, "reciprocal");
  const DataType position = DataType::signed_int(64);
  const Axis i = reduce_axis(0, x.shape()[0], "i");
  const Expr fault =
      select(is_finite(out(i)) && out(i) != 0.0, max_value(position), cast(position, i));
  const Tensor first = compute(make_axes({}), {minimum(fault, {i})}, "first")[0];
  return {"reciprocal", {out, first}, {out, first, x}};
}

Kernel define_transition(const Target& /*target*/, DataType wide, const Transition& transition) {
  const Tensor state = state_placeholder();
  const Tensor squares = placeholder({}, kWide, "squares");
  const Tensor dot = placeholder({}, wide, "dot");
  const auto define = [&](const StateExpr& old) {
    return transition.define(old, squares(Shape()), dot(Shape()));
  };
  const Tensor next = next_state(state, wide, define, transition.name);
  return {transition.name, {next}, {next, state, squares, dot}};
}

}  // namespace

Shape vector_shape() { return {size_var("n", int64_t{1} << 20)}; }

Tensor state_placeholder() { return placeholder({kStateLength}, kWide, "state"); }

Expr add_term(const Expr& sum, const Expr& factor, const Expr& element) {
  return select(factor != 0.0, sum + cast(element.type(), factor) * element, sum);
}

Tensor next_state(const Tensor& state, DataType wide,
                  const std::function<StateExpr(const StateExpr&)>& define, const Label& label) {
  StateExpr old;
  for (int slot = 0; slot < kSlots; ++slot)
    old[slot] = slot_of(state, slot, slot < kRho || slot == kKeep ? kWide : wide);
  const StateExpr values = define(old);
  const auto pick = [&](const std::vector<Expr>& at) {
    Expr value = state(at);
    for (int slot = 0; slot < kSlots; ++slot) {
      if (values[slot].same_as(old[slot])) continue;
      value = select(at[0] == slot, real_part(values[slot]), value);
      if (old[slot].type().is_complex())
        value = select(at[0] == slot + kSlots, imaginary_part(values[slot]), value);
    }
    return value;
  };
  return compute(state.shape(), pick, label);
}

const Function& Kernels::dots(bool weighted) const {
  return compiled(target_, define_dots, dtype_, weighted);
}

const Function& Kernels::update(int terms, bool weighted) const {
  return compiled(target_, define_update, dtype_, terms, weighted);
}

const Function& Kernels::blend(int terms) const {
  return compiled(target_, define_blend, dtype_, terms);
}

const Function& Kernels::project() const { return compiled(target_, define_projection, dtype_); }

const Function& Kernels::take_off() const { return compiled(target_, define_taking_off, dtype_); }

const Function& Kernels::cast(DataType from, DataType to) const {
  return compiled(target_, define_cast, from, to);
}

const Function& Kernels::keep() const { return compiled(target_, define_keep, dtype_); }

const Function& Kernels::reciprocal(DataType source) const {
  return compiled(target_, define_reciprocal, dtype_, source);
}

const Function& Kernels::transition(const Transition& transition) const {
  return compiled(target_, define_transition, dtype_.with_precision(64), transition);
}

}  // namespace tulle::topi::solvers
