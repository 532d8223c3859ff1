#include "tulle/topi/reductions.h"

#include <algorithm>
#include <limits>

#include "kernels/sums.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;
using Axes = const std::vector<Axis>&;
using Combine = Expr (*)(const Expr&, const Expr&);
using Extreme = Expr (*)(const Expr&, Axes, const Expr&);

constexpr DataType kInt32 = DataType::signed_int(32);
constexpr DataType kInt64 = DataType::signed_int(64);
constexpr DataType kFloat64 = DataType::floating(64);
constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Long enough to pay for merging the lanes of its extreme, and short enough to search again.
constexpr int64_t kBlock = 256;
// Fewer do not pay for the further stages that blocks take.
constexpr int64_t kManyElements = 1 << 16;

Expr widened(const Expr& x) { return cast(working_type(x.type()), x); }

/// The axes of one compute that reduces `x`.
struct Domain {
  Domain(const std::string& user, const Tensor& x, const Over& over)
      : reduces(over.axes ? axis_flags(user, *over.axes, x.rank())
                          : std::vector<bool>(x.rank(), true)) {
    Shape shape;
    for (int d = 0; d < x.rank(); ++d) {
      if (!reduces[d] || over.keep) shape.push_back(reduces[d] ? 1 : x.shape()[d]);
    }
    kept = make_axes(shape);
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

  std::vector<bool> reduces;  ///< For each axis of `x`.
  std::vector<Axis> kept;
  std::vector<Axis> reduced;
  Shape lengths;         ///< Of the reduced axes.
  std::vector<Expr> at;  ///< The subscripts of `element`.
  Expr element;
};

Expr fold(Combine combine, int identity, const Expr& value, Axes axes) {
  const Reducer reducer{
      [&](Values a, Values b) { return std::vector{combine(a[0], b[0])}; },
      [&](const auto& types) { return std::vector{constant(types[0], identity)}; }};
  return reduce(reducer, {value}, axes)[0];
}

/// The reduction `value`, rounded to `type` only at its end.
Tensor rounded(const std::string& name, const Domain& domain, const Expr& value, DataType type) {
  if (value.type() == type) return domain.define(value, name);
  return map_elements(
      {domain.define(value, name + ".wide")}, [&](Values wide) { return cast(type, wide[0]); },
      name);
}

Tensor total(const std::string& name, const Tensor& x, const Over& over, Combine combine,
             int identity) {
  const Domain domain(name, x, over);
  const DataType type = x.dtype().is_bool() ? kInt32 : x.dtype();
  const Expr value =
      fold(combine, identity, cast(total_type(type), domain.element), domain.reduced);
  return rounded(name, domain, value, type);
}

Tensor extreme(const std::string& name, const Tensor& x, const Over& over, Extreme best) {
  const Domain domain(name, x, over);
  return rounded(name, domain, best(widened(domain.element), domain.reduced, {}), x.dtype());
}

/// The sum of `term` over the domain, divided by the number of terms less `ddof`.
Tensor average(const std::string& name, const Domain& domain, const Expr& term, double ddof,
               DataType type) {
  const Expr count = max(cast(kFloat64, element_count(domain.lengths)) - ddof, 0);
  return map_elements(
      {domain.define(sum(cast(term.type().with_precision(64), term), domain.reduced),
                     name + ".sum")},
      [&](Values sums) { return cast(type, sums[0] / count); }, name);
}

DataType average_type(const Tensor& x) { return x.dtype().is_inexact() ? x.dtype() : kFloat64; }

/// What argmin or argmax looks for.
struct Order {
  Combine beats;
  Extreme best;
  /// It beats no number.
  Expr worst;
};

/// The best element of the domain, and the first position that has it. A NaN is best of all.
std::vector<Tensor> first_best(const std::string& name, const Domain& domain, const Order& order,
                               DataType type) {
  const auto wins = [&](const Expr& a, const Expr& b) {
    return order.beats(a, b) | (math("isnan", {a}) & !math("isnan", {b}));
  };
  // Ties go to the lower position, so the order of merging does not matter.
  const auto combine = [&](Values a, Values b) {
    const Expr first = wins(a[0], b[0]) | ((a[1] < b[1]) & !wins(b[0], a[0]));
    return std::vector{select(first, a[0], b[0]), select(first, a[1], b[1])};
  };
  const auto identity = [&](const auto&) { return std::vector{order.worst, max_value(type)}; };
  const Expr position =
      flat_position(domain.lengths, {domain.reduced.begin(), domain.reduced.end()});
  const std::vector<Expr> values = {widened(domain.element), cast(type, position)};
  return compute(domain.kept, reduce({combine, identity}, values, domain.reduced), name + ".best");
}

/// The same position, where the last axis is long and reduced. A position costs several times what
/// a comparison does, so only the blocks of a row are numbered, and then the elements of the best.
Tensor first_best_by_blocks(const std::string& name, const Tensor& x, const Over& over,
                            const Order& order) {
  const Expr& length = x.shape().back();
  const Expr size = min(length, kBlock);
  // The last block overlaps the one before, so that all are equally long.
  const auto start = [&](const Expr& block) { return min(block * kBlock, length - size); };
  Shape shape = x.shape();
  shape.back() = ceil_div(length, kBlock);
  const auto peak = [&](std::vector<Expr> at) {
    const Axis k = reduce_axis(0, size, "k");
    at.back() = start(at.back()) + k;
    return order.best(widened(x(at)), {k}, {});
  };
  const Domain blocks(name, compute(shape, peak, name + ".peaks"), over);
  const std::vector<Tensor> best = first_best(name, blocks, order, kInt64);

  // Where a block starts, along the reduced axes.
  const auto corner = [&](const Expr& block) {
    std::vector<Expr> first = subscripts_of(blocks.lengths, to_index(block));
    // This changes nothing, but spares an index check, for which a GPU's caller would wait.
    first[0] = first[0] % max(blocks.lengths[0], 1);
    first.back() = start(first.back());
    return first;
  };
  const Domain whole(name, x, over);
  const std::vector<Expr> output(whole.kept.begin(), whole.kept.end());
  const std::vector<Expr> first = corner(best[1](output));
  std::vector<Expr> at = whole.at;
  for (int d = 0, next = 0; d < x.rank(); ++d) {
    if (whole.reduces[d]) at[d] = first[next++];
  }
  const Axis k = reduce_axis(0, min(size, element_count(whole.lengths)), "k");
  at.back() = at.back() + k;
  const Expr element = widened(x(at));
  const Expr is_best = (element == best[0](output)) | math("isnan", {element});
  const Tensor offset = whole.define(
      minimum(select(is_best, cast(kInt32, k), max_value(kInt32)), {k}), name + ".offset");
  const auto position = [&](Values v) {
    return cast(kInt64, flat_position(whole.lengths, corner(v[0]))) + cast(kInt64, v[1]);
  };
  return map_elements({best[1], offset}, position, name + ".position");
}

Tensor best_position(const std::string& name, const Tensor& x, const Over& over, DataType type,
                     const Order& order) {
  if (type != kInt32 && type != kInt64)
    throw TypeError(name, ": dtype must be int32 or int64, but is ", type);
  const Domain domain(name, x, over);
  const Expr count = element_count(domain.lengths);
  const std::optional<int64_t> fits = constant_value(count <= max_value(kInt32));
  if (type == kInt32 && fits == 0)
    throw ValueError(name, ": int32 cannot number ", count, " elements; use dtype int64");

  const bool uses_blocks = x.rank() > 0 && domain.reduces.back() &&
                           typical_value(x.shape().back()).value_or(0) >= 2 * kBlock &&
                           typical_value(element_count(x.shape())).value_or(0) >= kManyElements;
  const Tensor best = uses_blocks ? first_best_by_blocks(name, x, over, order)
                                  : first_best(name, domain, order, fits == 1 ? kInt32 : type)[1];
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
  const std::vector<Tensor> sums =
      compute(domain.kept, reduce(sums_side_by_side(), terms, domain.reduced), "norm2.sums");
  const auto root = [&](Values sum) {
    const auto with_lower = [&](int i) {
      return math("sqrt", {sum[i] + sum[i - 1] * down * down});
    };
    return select(sum[2] > 0, with_lower(2) * up,
                  select(sum[1] == 0, math("sqrt", {sum[0]}) * down, with_lower(1)));
  };
  return map_elements({sums.begin(), sums.end()}, root, "norm2");
}

}  // namespace

Tensor reduce_sum(const Tensor& x, const Over& over) {
  return total("sum", x, over, tulle::operator+, 0);
}

Tensor reduce_prod(const Tensor& x, const Over& over) {
  return total("prod", x, over, tulle::operator*, 1);
}

Tensor reduce_min(const Tensor& x, const Over& over) { return extreme("min", x, over, minimum); }

Tensor reduce_max(const Tensor& x, const Over& over) { return extreme("max", x, over, maximum); }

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
  return best_position("argmin", x, over, type, {tulle::operator<, minimum, worst});
}

Tensor argmax(const Tensor& x, const Over& over, DataType type) {
  const Expr worst = x.dtype().is_float() ? -kInfinity : min_value(x.dtype());
  return best_position("argmax", x, over, type, {tulle::operator>, maximum, worst});
}

}  // namespace tulle::topi
