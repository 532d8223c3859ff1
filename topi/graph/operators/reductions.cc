// Reductions over some axes. The entries that a sparse matrix does not store count as zeros. No
// gradient divides by an element, so zeros need no care.
#include "tulle/topi/reductions.h"

#include <algorithm>

#include "graph/operators/parts.h"
#include "shapes.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

constexpr DataType kInt64 = DataType::signed_int(64);
constexpr DataType kFloat64 = DataType::floating(64);

Over over(C call) { return {call["axis"].axes(), call["keepdims"].flag()}; }

/// The operand of a reduction that has no identity.
const Tensor& with_elements(C call) {
  for (const int axis : call["axis"].axes()) {
    if (constant_value(call.x().shape()[checked_axis(call.name, axis, call.x().rank())]) != 0)
      continue;
    throw ValueError(call.name, ": there is no element along axis ", axis, " of shape ",
                     shape_text(call.x().shape()));
  }
  return call.x();
}

Tensor accumulated(C call) { return in_type(accumulated_type(call.x().dtype()), call.x()); }

/// How many elements a reduction over `axis` takes together.
Results define_count(C call) {
  Expr count = 1;
  for (const int axis : call["axis"].axes())
    count = count * call.x().shape()[checked_axis(call.name, axis, call.x().rank())];
  const Expr value = cast(call["dtype"].dtype(), cast(kFloat64, to_index(count)));
  return compute(Shape(), [&](const std::vector<Expr>&) { return value; }, "count");
}

/// A reduction of a matrix, in time and space for the stored entries alone.
class SparseReduction {
 public:
  SparseReduction(Value x, std::vector<int> axes) : x_(x), axes_(std::move(axes)) {
    for (const int axis : axes_) count_ *= static_cast<double>(x_.length(axis));
  }

  /// Absent if there is no such way.
  std::optional<Value> result(const std::string& name, const Attributes& attributes) const {
    const DataType dtype = x_.dtype();
    const DataType real = dtype.is_inexact() ? dtype : kFloat64;
    const DataType total = accumulated_type(dtype);
    if (name == "sum") return astype(summed(x_, total_type(total)), total);
    if (name == "mean") return astype(summed(x_, dtype.with_precision(64)) / count_, real);
    if (name == "var") return astype(variance(attributes["ddof"].number()), real);
    if (name == "any") return summed(x_ != 0, kFloat64) > 0;
    if (name == "all") return summed(x_ != 0, kFloat64) == count_;
    if (name == "prod") return product();
    if (count_ == 0) return {};
    return name.rfind("arg", 0) == 0 ? position(name) : extreme(name);
  }

 private:
  bool is_whole() const { return axes_.size() == 2; }
  bool is_full() const { return static_cast<double>(x_.type().entries) == count_; }

  /// A product with ones, or the sum of the values.
  Value summed(const Value& matrix, DataType dtype) const {
    if (is_whole()) return sum(astype(values(matrix), dtype));
    const Value ones = apply("line_ones", {matrix}, {{"axis", axes_[0]}, {"dtype", dtype}});
    return apply("sparse_matmul", {matrix, ones}, {{"on_right", axes_[0] == 0}, {"dtype", dtype}});
  }

  /// The squared distances of the stored entries, and those of the zeros, which are all alike.
  Value variance(double ddof) const {
    const Value centre = summed(x_, kFloat64) / count_;
    const Value distances =
        values(x_) - at_entries(x_, is_whole() ? centre : expand_dims(centre, axes_));
    const Value stored = summed(with_values(x_, ones_like(distances)), kFloat64);
    const Value squares = summed(with_values(x_, power(distances, 2)), kFloat64);
    return (squares + (count_ - stored) * power(centre, 2)) / std::max(count_ - ddof, 0.0);
  }

  Value product() const {
    if (!is_whole()) return apply("line_products", {x_}, {{"axis", axes_[0]}});
    // Inf and NaN survive the zeros that are not stored.
    const Value total = is_full() ? reduce("prod", values(x_)) : sum(values(x_) * 0);
    return astype(total, accumulated_type(x_.dtype()));
  }

  Value line_extremes(const std::string& name) const {
    const char* which = name.back() == 'n' ? "minimum" : "maximum";
    return apply("line_extremes", {x_}, {{"which", which}, {"axis", axes_.back()}});
  }

  Value extreme(const std::string& name) const {
    if (!is_whole()) return line_extremes(name);
    if (x_.type().entries == 0) return astype(sum(values(x_)), x_.dtype());
    const Value stored = graph::reduce(name, values(x_));
    if (is_full()) return stored;
    return name == "min" ? minimum(stored, false) : maximum(stored, false);
  }

  Value position(const std::string& name) const {
    const Value extremes = line_extremes(name);
    const Value positions = apply("line_positions", {x_, extremes}, {{"axis", axes_.back()}});
    if (!is_whole()) return positions;
    const Value row = graph::reduce(name, extremes);
    return row * x_.length(1) + take(positions, row, 0);
  }

  Value x_;
  std::vector<int> axes_;
  double count_ = 1;
};

std::vector<Value> expand(const Application& application) {
  const auto& [graph, op, arguments, attributes] = application;
  const Value* x = arguments.size() == 1 ? arguments[0].value() : nullptr;
  if (x == nullptr || !x->is_sparse()) return application.record();
  const Type dense;
  op.check({&dense}, attributes);
  const std::vector<int> axes = sorted_axes(op.name, attributes["axis"].axes(), 2);
  const std::optional<Value> result =
      axes.empty() ? std::nullopt : SparseReduction(*x, axes).result(op.name, attributes);
  if (!result) return application.record();
  return {attributes["keepdims"].flag() ? expand_dims(*result, axes) : *result};
}

/// Broadcasts against the operand.
Value beside(S s, const Value& reduced) {
  return s["keepdims"].flag() ? reduced : expand_dims(reduced, s["axis"].axes());
}

Value count_as(S s, DataType dtype) {
  return apply("count", {s.x()}, {{"axis", s["axis"]}, {"dtype", dtype}});
}

Value of_sum(S s) { return ones_like(s.x()) * beside(s, s.dy()); }

Value of_mean(S s) {
  const Value dy = widened(beside(s, s.dy()));
  return ones_like(s.x()) * (dy / count_as(s, dy.dtype()));
}

Value of_variance(S s) {
  const Value x = widened(s.x());
  const Value distances = x - mean(x, s["axis"].axes(), true);
  const Value divisor = maximum(count_as(s, kFloat64) - s["ddof"].number(), 0);
  return beside(s, s.dy()) * (2 * distances / astype(divisor, x.dtype()));
}

/// Ties share the gradient.
Value of_extreme(S s) {
  const Value is_chosen = (s.x() == beside(s, s.y())) | apply("isnan", {s.x()});
  const Value dy = widened(beside(s, s.dy()));
  return where(is_chosen, dy / astype(sum(is_chosen, s["axis"].axes(), true), dy.dtype()), 0);
}

Value product_before(const Value& x, int axis) {
  return delayed(apply("cumprod", {x}, {{"axis", axis}}), axis, 1);
}

Value of_product(S s) {
  Value x = s.x();
  Value gradient = beside(s, s.dy());
  for (const int axis : sorted_axes(s.name, s["axis"].axes(), x.rank())) {
    const Value after = flipped(product_before(flipped(x, axis), axis), axis);
    gradient = gradient * product_before(x, axis) * after;
    x = reduce("prod", x, std::vector{axis}, true);
  }
  return gradient;
}

}  // namespace

void add_reductions(Table& table) {
  const auto add = [&](const char* name, Tensor (*define)(C), std::vector<Rule> gradient = {}) {
    table.push_back({name, "d", "axis keepdims", nullptr, define, std::move(gradient), expand});
  };
  add("sum", [](C call) { return reduce_sum(accumulated(call), over(call)); }, {of_sum});
  add("prod", [](C call) { return reduce_prod(accumulated(call), over(call)); }, {of_product});
  add("mean", [](C call) { return topi::mean(call.x(), over(call)); }, {of_mean});
  add("min", [](C call) { return reduce_min(with_elements(call), over(call)); }, {of_extreme});
  add("max", [](C call) { return reduce_max(with_elements(call), over(call)); }, {of_extreme});
  add("argmin", [](C call) { return argmin(with_elements(call), over(call), kInt64); });
  add("argmax", [](C call) { return argmax(with_elements(call), over(call), kInt64); });
  add("all", [](C call) { return reduce_all(call.x(), over(call)); });
  add("any", [](C call) { return reduce_any(call.x(), over(call)); });
  const auto define_variance = [](C call) {
    return variance(call.x(), over(call), call["ddof"].number());
  };
  table.push_back(
      {"var", "d", "axis keepdims ddof", nullptr, define_variance, {of_variance}, expand});
  table.push_back({"count", "d", "axis dtype", nullptr, define_count, {nullptr}});
}

}  // namespace tulle::topi::graph
