#include "tulle/topi/reductions.h"

#include <algorithm>
#include <limits>

#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;
using Axes = const std::vector<Axis>&;
using Combine = Expr (*)(const Expr&, const Expr&);

constexpr DataType kFloat64 = DataType::floating(64);

/// The axes of one compute that reduces `x`.
struct Domain {
  Domain(const std::string& user, const Tensor& x, const Over& over) {
    const std::vector<bool> reduces =
        over.axes ? axis_flags(user, *over.axes, x.rank()) : std::vector<bool>(x.rank(), true);
    Shape shape;
    for (int d = 0; d < x.rank(); ++d) {
      if (!reduces[d] || over.keep) shape.push_back(reduces[d] ? 1 : x.shape()[d]);
    }
    kept = make_axes(shape);
    std::vector<Expr> at;
    for (int d = 0, next = 0; d < x.rank(); ++d) {
      if (reduces[d]) reduced.push_back(reduce_axis(0, x.shape()[d], concat("r", d)));
      at.push_back(reduces[d] ? reduced.back() : kept[next]);
      if (!reduces[d] || over.keep) ++next;
    }
    if (reduced.empty()) reduced.push_back(reduce_axis(0, 1, "r"));
    for (const Axis& axis : reduced) lengths.push_back(axis.end());
    element = x(at);
  }

  Tensor define(const Expr& value, const std::string& name) const {
    return compute(kept, {value}, name)[0];
  }

  std::vector<Axis> kept;
  std::vector<Axis> reduced;
  Shape lengths;  ///< Of the reduced axes.
  Expr element;
};

Expr fold(Combine combine, int identity, const Expr& value, Axes axes) {
  const Reducer reducer{
      [&](Values a, Values b) { return std::vector{combine(a[0], b[0])}; },
      [&](const auto& types) { return std::vector{constant(types[0], identity)}; }};
  return reduce(reducer, {value}, axes)[0];
}

Tensor total(const std::string& name, const Tensor& x, const Over& over, Combine combine,
             int identity) {
  const Domain domain(name, x, over);
  const DataType type = x.dtype().is_bool() ? DataType::signed_int(32) : x.dtype();
  const Expr value =
      fold(combine, identity, cast(total_type(type), domain.element), domain.reduced);
  if (value.type() == type) return domain.define(value, name);
  return map_elements(
      {domain.define(value, name + ".wide")}, [&](Values wide) { return cast(type, wide[0]); },
      name);
}

/// The sum of `term` over the domain, divided by the number of terms less `ddof`.
Tensor average(const std::string& name, const Domain& domain, const Expr& term, double ddof,
               DataType type) {
  const Expr count = max(cast(kFloat64, element_count(domain.lengths)) - ddof, 0);
  return map_elements(
      {domain.define(sum(cast(kFloat64, term), domain.reduced), name + ".sum")},
      [&](Values sums) { return cast(type, sums[0] / count); }, name);
}

DataType average_type(const Tensor& x) { return x.dtype().is_float() ? x.dtype() : kFloat64; }

/// `beats` orders the numbers, and `worst` beats none.
Tensor best_position(const std::string& name, const Tensor& x, const Over& over, DataType type,
                     Combine beats, const Expr& worst) {
  constexpr DataType kInt32 = DataType::signed_int(32);
  if (type != kInt32 && type != DataType::signed_int(64))
    throw TypeError(name, ": dtype must be int32 or int64, but is ", type);
  const Domain domain(name, x, over);
  const Expr count = element_count(domain.lengths);
  const std::optional<int64_t> fits = constant_value(count <= max_value(kInt32));
  if (type == kInt32 && fits == 0)
    throw ValueError(name, ": int32 cannot number ", count, " elements; use dtype int64");

  const auto wins = [&](const Expr& a, const Expr& b) {
    return beats(a, b) | (math("isnan", {a}) & !math("isnan", {b}));
  };
  // Ties go to the lower position, so the order of merging does not matter.
  const auto combine = [&](Values a, Values b) {
    const Expr first = wins(a[0], b[0]) | ((a[1] < b[1]) & !wins(b[0], a[0]));
    return std::vector{select(first, a[0], b[0]), select(first, a[1], b[1])};
  };
  const auto identity = [&](const auto& types) { return std::vector{worst, max_value(types[1])}; };
  const Expr position =
      flat_position(domain.lengths, {domain.reduced.begin(), domain.reduced.end()});
  const std::vector<Expr> values = {cast(working_type(x.dtype()), domain.element),
                                    cast(fits == 1 ? kInt32 : type, position)};
  const Tensor best =
      compute(domain.kept, reduce({combine, identity}, values, domain.reduced), name + ".best")[1];
  const Expr numbered = (count > 0) & (count <= to_index(max_value(type)));
  Expr none = -1;
  if (type == kInt32 && !fits) {
    // The index check of this read fails a call that has too many elements.
    const Tensor limit =
        compute({1}, [&](Values) { return constant(type, -1); }, name + ".needs_dtype_int64");
    none = limit(count / (int64_t{1} << 31));
  }
  return map_elements(
      {best}, [&](Values at) { return cast(type, select(numbered, at[0], none)); }, name);
}

/// The Euclidean norm of float64 elements, by Blue's method: the small, the medium and the large
/// ones have a sum of squares each, scaled by a power of two so that it stays in the normal range.
Tensor scaled_norm(const Domain& domain) {
  const Expr up = constant(kFloat64, 0x1p600);
  const Expr down = constant(kFloat64, 0x1p-600);
  const Expr size = math("abs", {domain.element});
  const Expr is_small = size < 0x1p-450;
  const Expr is_large = size > 0x1p450;
  // Selecting first keeps products from being subnormal, which is slow. A NaN counts as medium.
  std::vector<Expr> terms{select(is_small, size, 0) * up, select(is_small | is_large, 0, size),
                          select(is_large, size, 0) * down};
  for (Expr& term : terms) term = term * term;
  const Reducer add{
      [](Values a, Values b) { return std::vector{a[0] + b[0], a[1] + b[1], a[2] + b[2]}; },
      [](const auto&) { return std::vector(3, constant(kFloat64, 0)); }};
  const std::vector<Tensor> sums =
      compute(domain.kept, reduce(add, terms, domain.reduced), "norm2.sums");
  const auto root = [&](Values sum) {
    const auto with_lower = [&](int i) {
      return math("sqrt", {sum[i] + sum[i - 1] * down * down});
    };
    return select(sum[2] > 0, with_lower(2) * up,
                  select(sum[1] == 0, math("sqrt", {sum[0]}) * down, with_lower(1)));
  };
  return map_elements({sums.begin(), sums.end()}, root, "norm2");
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

Tensor reduce_sum(const Tensor& x, const Over& over) {
  return total("sum", x, over, tulle::operator+, 0);
}

Tensor reduce_prod(const Tensor& x, const Over& over) {
  return total("prod", x, over, tulle::operator*, 1);
}

Tensor reduce_min(const Tensor& x, const Over& over) {
  const Domain domain("min", x, over);
  return domain.define(minimum(domain.element, domain.reduced), "min");
}

Tensor reduce_max(const Tensor& x, const Over& over) {
  const Domain domain("max", x, over);
  return domain.define(maximum(domain.element, domain.reduced), "max");
}

Tensor reduce_all(const Tensor& x, const Over& over) {
  const Domain domain("all", x, over);
  const Expr holds = cast(DataType::boolean(), domain.element);
  return domain.define(fold(tulle::operator&, 1, holds, domain.reduced), "all");
}

Tensor reduce_any(const Tensor& x, const Over& over) {
  const Domain domain("any", x, over);
  const Expr holds = cast(DataType::boolean(), domain.element);
  return domain.define(fold(tulle::operator|, 0, holds, domain.reduced), "any");
}

Tensor mean(const Tensor& x, const Over& over) {
  const Domain domain("mean", x, over);
  return average("mean", domain, domain.element, 0, average_type(x));
}

Tensor variance(const Tensor& x, const Over& over, double ddof) {
  const Domain first("variance", x, over);
  const Tensor centre = average("variance.mean", first, first.element, 0, kFloat64);
  const Domain second("variance", x, over);
  const Expr distance =
      cast(kFloat64, second.element) - centre({second.kept.begin(), second.kept.end()});
  return average("variance", second, distance * distance, ddof, average_type(x));
}

Tensor norm1(const Tensor& x, const Over& over) {
  const auto magnitude = [&](Values v) { return math("abs", {cast(average_type(x), v[0])}); };
  return total("norm1", map_elements({x}, magnitude, "norm1.terms"), over, tulle::operator+, 0);
}

Tensor norm2(const Tensor& x, const Over& over) {
  const Domain domain("norm2", x, over);
  if (x.dtype() == kFloat64) return scaled_norm(domain);
  // The square of any other type is well within the range of float64.
  const Expr element = cast(kFloat64, domain.element);
  return map_elements(
      {domain.define(sum(element * element, domain.reduced), "norm2.sum")},
      [&](Values sums) { return cast(average_type(x), math("sqrt", sums)); }, "norm2");
}

Tensor argmin(const Tensor& x, const Over& over, DataType type) {
  const Expr worst = x.dtype().is_float() ? kInfinity : max_value(x.dtype());
  return best_position("argmin", x, over, type, tulle::operator<, worst);
}

Tensor argmax(const Tensor& x, const Over& over, DataType type) {
  const Expr worst = x.dtype().is_float() ? -kInfinity : min_value(x.dtype());
  return best_position("argmax", x, over, type, tulle::operator>, worst);
}

}  // namespace tulle::topi
