#include "tulle/topi/scans.h"

#include <algorithm>
#include <limits>

#include "kernels/prefix.h"
#include "shapes.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

using State = Prefix::State;

constexpr DataType kWide = DataType::floating(64);
// Far above the rounding of a float64 total, and far below what cancellation leaves of one.
constexpr double kTolerance = 0x1p-40;

DataType carried_type(DataType type) { return type.is_float() ? kWide : type; }

Expr magnitude(const Expr& x) { return math("abs", {x}); }
Expr is_finite(const Expr& x) { return magnitude(x) <= max_value(kWide); }
Expr same(const Expr& x, const Expr& y) {
  return x == y || (math("isnan", {x}) && math("isnan", {y}));
}

/// Whether they differ by no more than rounding at the size of `scale`, or by a subnormal number.
Expr close(const Expr& x, const Expr& y, const Expr& scale) {
  const Expr slack = scale * kTolerance + std::numeric_limits<double>::min();
  return same(x, y) || (is_finite(x - y) && magnitude(x - y) <= slack);
}

struct Combiner {
  const char* name;
  /// Of the result, which is the first part of a state.
  DataType type;
  /// Of each part of a state.
  DataType carried;
  decltype(Prefix::combine) combine;
  /// Unused for integers, whose arithmetic is associative.
  decltype(Prefix::agree) agree;
};

/// A state has one part for each of `operands`.
Tensor scan_with(const Combiner& combiner, const std::vector<Tensor>& operands, int64_t axis,
                 const Target& target) {
  const int rank = operands[0].rank();
  if (axis < -rank || axis >= rank)
    throw ValueError(combiner.name, ": axis is ", axis, ", but the operand has rank ", rank);
  StmtBuilder builder;
  const Tensor result = placeholder(operands[0].shape(), combiner.type, combiner.name);
  Prefix prefix{result.shape(), static_cast<int>(axis < 0 ? axis + rank : axis)};
  prefix.element = [&](const Prefix::Subscripts& at) {
    State state;
    for (const Tensor& operand : operands) state.push_back(cast(combiner.carried, operand(at)));
    return state;
  };
  prefix.combine = combiner.combine;
  prefix.emit = [&](const Prefix::Subscripts& at, const State& total) {
    builder.store(result, at, total[0]);
  };
  if (combiner.type.is_float()) prefix.agree = combiner.agree;
  prefix.converts = working_type(combiner.type) != combiner.type;
  scan_lines(builder, prefix, target.kind);
  std::vector<Tensor> inputs = operands;
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  return extern_op(inputs, {result}, builder.finish(), combiner.name)[0];
}

void expect_numbers(const char* user, DataType type) {
  if (type.is_bool()) throw TypeError(user, ": cannot add or multiply bool; cast it to a number");
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t axis, const Target& target) {
  expect_numbers("cumsum", x.dtype());
  Combiner sum{"cumsum", x.dtype(), carried_type(x.dtype()),
               [](const State& a, const State& b) { return State{a[0] + b[0]}; }};
  // The sum of a chunk can overflow only if its terms are as wide as it is.
  if (x.dtype() == kWide) {
    sum.agree = [](const State& a, const State& b, const State& /*last*/) {
      return same(a[0], b[0]) || (is_finite(a[0]) && is_finite(b[0]));
    };
  }
  return scan_with(sum, {x}, axis, target);
}

Tensor cumprod(const Tensor& x, int64_t axis, const Target& target) {
  expect_numbers("cumprod", x.dtype());
  const Combiner product{"cumprod", x.dtype(), carried_type(x.dtype()),
                         [](const State& a, const State& b) { return State{a[0] * b[0]}; },
                         [](const State& a, const State& b, const State& /*last*/) {
                           return close(a[0], b[0], magnitude(a[0]));
                         }};
  return scan_with(product, {x}, axis, target);
}

Tensor cummin(const Tensor& x, int64_t axis, const Target& target) {
  const auto least = [](const State& a, const State& b) { return State{min(a[0], b[0])}; };
  return scan_with({"cummin", x.dtype(), working_type(x.dtype()), least}, {x}, axis, target);
}

Tensor cummax(const Tensor& x, int64_t axis, const Target& target) {
  const auto greatest = [](const State& a, const State& b) { return State{max(a[0], b[0])}; };
  return scan_with({"cummax", x.dtype(), working_type(x.dtype()), greatest}, {x}, axis, target);
}

Tensor cumsumprod(const Tensor& a, const Tensor& b, int64_t axis, const Target& target) {
  if (a.rank() != b.rank())
    throw ValueError("cumsumprod: a has rank ", a.rank(), ", but b has rank ", b.rank());
  for (int d = 0; d < a.rank(); ++d) {
    if (!provably_equal(a.shape()[d], b.shape()[d])) {
      throw ValueError("cumsumprod: axis ", d, " of a has length ", a.shape()[d],
                       ", but that of b has length ", b.shape()[d]);
    }
  }
  expect_numbers("cumsumprod", a.dtype().is_bool() ? b.dtype() : a.dtype());
  const Prefix::Subscripts any(a.rank(), var("any"));
  const DataType type = (a(any) * b(any)).type();
  // A run of elements maps the total before it, y, to state[0] + state[1] * y.
  const Combiner affine{"cumsumprod", type, carried_type(type),
                        [](const State& first, const State& then) {
                          return State{then[0] + then[1] * first[0], then[1] * first[1]};
                        },
                        [](const State& x, const State& y, const State& last) {
                          return close(x[0], y[0], magnitude(x[0]) + magnitude(last[0]));
                        }};
  return scan_with(affine, {a, b}, axis, target);
}

}  // namespace tulle::topi
