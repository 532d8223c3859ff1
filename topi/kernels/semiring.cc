#include "tulle/topi/semiring.h"

#include <map>

#include "kernels/arithmetic.h"
#include "kernels/memo.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"
#include "tulle/te/formula.h"
#include "tulle/topi/promotion.h"

namespace tulle::topi {
namespace {

using E = const Expr&;

/// A sum of integers stops at the ends of their range, and one of those, `far`, stands for
/// infinity.
Expr bounded_sum(E a, E b, Expr (*far)(DataType)) {
  const DataType type = a.type();
  Expr sum = a + b;
  if (type.is_float()) return sum;
  if (!type.is_signed()) return select(sum < a, max_value(type), sum);
  const Expr end = select(a < 0, min_value(type), max_value(type));
  return select((a == far(type)) | (b == far(type)), far(type),
                select(((a ^ sum) & (b ^ sum)) < 0, end, sum));
}

Expr least(E x, const Axis& axis) { return minimum(x, {axis}); }
Expr greatest(E x, const Axis& axis) { return maximum(x, {axis}); }

Expr any_of(E x, const Axis& axis) {
  const Reducer either{[](const auto& a, const auto& b) { return std::vector{a[0] | b[0]}; },
                       [](const auto& types) { return std::vector{constant(types[0], 0)}; }};
  return reduce(either, {x}, {axis})[0];
}

/// An int32 variable would be a size.
std::pair<Expr, Expr> two_values(DataType type) {
  const Tensor values = placeholder({2}, type, "factors");
  return {values(0), values(1)};
}

Arithmetic spelled(const Semiring::Reduce& reduce, const Semiring::Combine& combine,
                   DataType type) {
  const auto [a, b] = two_values(type);
  const auto in_type = [&](const Expr& value, const char* noun) {
    if (promoted(value.type().stored(), type) == type) return cast(type, value);
    throw TypeError("the semiring's ", noun, " gives ", value.type(), " for operands of ", type,
                    ". Convert the operands or that result with astype.");
  };
  const Expr reduction = reduce(a, reduce_axis(0, 2, "k"));
  if (reduction.type() != type) {
    throw TypeError("the semiring's reducer gives ", reduction.type(), " for terms of ", type,
                    ". Convert the operands with astype.");
  }
  const auto [reducer, identity] = spell_reducer(reduction);
  return {type, reducer, identity, spell_formula(in_type(combine(a, b), "combine"), {a, b}), false};
}

}  // namespace

Expr Arithmetic::add(E a, E b) const {
  return is_ordinary() ? a + b : cast(type, apply_formula(reducer, {a, b}));
}

Expr Arithmetic::multiply(E a, E b) const {
  return is_ordinary() ? a * b : cast(type, apply_formula(combine, {a, b}));
}

Expr Arithmetic::zero() const {
  return is_ordinary() ? 0 : cast(type, apply_formula(identity, {}));
}

Reducer Arithmetic::as_reducer() const {
  return {[own = *this](const auto& a, const auto& b) { return std::vector{own.add(a[0], b[0])}; },
          [own = *this](const auto& types) { return std::vector{cast(types[0], own.zero())}; }};
}

Arithmetic Arithmetic::swapped() const {
  if (distributes) return *this;
  const auto [a, b] = two_values(type);
  return {type, reducer, identity, spell_formula(multiply(b, a), {a, b}), false};
}

struct Semiring::State {
  std::string name;
  Reduce reduce;
  Combine combine;
  Memo<DataType, Arithmetic> by_type;
};

Semiring::Semiring(const std::string& name) {
  using Table = std::map<std::string, std::shared_ptr<const State>>;
  const Table& named = made_once([] {
    Table all;
    const auto add = [&](const char* own, Reduce reduce, Combine combine) {
      // NOLINTNEXTLINE(modernize-make-shared): it cannot build an aggregate.
      all[own].reset(new State{own, std::move(reduce), std::move(combine), {}});
    };
    add("plus_times", {}, {});
    add("min_plus", least, [](E a, E b) { return bounded_sum(a, b, max_value); });
    add("max_plus", greatest, [](E a, E b) { return bounded_sum(a, b, min_value); });
    add("max_times", greatest, [](E a, E b) { return a * b; });
    add("max_min", greatest, [](E a, E b) { return min(a, b); });
    add("or_and", any_of, [](E a, E b) { return a & b; });
    return all;
  });
  const auto found = named.find(name);
  if (found == named.end()) {
    throw ValueError("there is no semiring '", name, "'. The named ones are plus_times, min_plus, ",
                     "max_plus, max_times, max_min and or_and.");
  }
  state_ = found->second;
}

Semiring::Semiring(Reduce reduce, Combine combine)
    : state_(new State{"", std::move(reduce), std::move(combine), {}}) {}

const std::string& Semiring::name() const { return state_->name; }

const Arithmetic& Semiring::arithmetic(DataType type) const {
  return state_->by_type.get(type, [&]() -> Arithmetic {
    const auto& [name, reduce, combine, by_type] = *state_;
    DataType own = working_type(type);
    if (name == "or_and") {
      own = DataType::boolean();
    } else if (name == "min_plus" || name == "max_plus") {
      if (type.is_bool()) own = DataType::signed_int(64);
    } else if (!name.empty() && type.is_bool()) {
      return Semiring("or_and").arithmetic(type);
    }
    // As in a sparse product, narrow integers are multiplied in 32 bits.
    if ((name == "plus_times" || name == "max_times") && own.bits < 32)
      own = DataType::signed_int(32);
    if (name == "plus_times") return {own};
    Arithmetic result = spelled(reduce, combine, own);
    // A negative factor turns the greatest of some terms into the least.
    result.distributes = !name.empty() && name != "max_times";
    return result;
  });
}

}  // namespace tulle::topi
