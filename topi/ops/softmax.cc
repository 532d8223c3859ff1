#include "tulle/topi/softmax.h"

#include <utility>

#include "extended.h"
#include "ops/line_totals.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/topi/reductions.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

// The exponentials of a longer row would leave the cache, so they are computed again, not kept.
constexpr int64_t kLongestKeptRow = 1 << 18;

Tensor widened(const std::string& user, const Tensor& x) {
  if (!x.dtype().is_float()) throw TypeError(user, ": needs a floating type, but got ", x.dtype());
  return x.dtype().bits < 32 ? cast_elements(x, working_type(x.dtype())) : x;
}

void expect_like(const std::string& user, const char* role, const Tensor& x, const Tensor& model) {
  if (x.dtype() != model.dtype())
    throw TypeError(user, ": ", role, " must be ", model.dtype(), ", but is ", x.dtype());
  if (!same_shape(x.shape(), model.shape())) {
    throw ValueError(user, ": ", role, " must have shape ", shape_text(model.shape()), ", but has ",
                     shape_text(x.shape()));
  }
}

bool has_long_rows(const Tensor& x, const std::vector<bool>& is_summed) {
  Shape row;
  for (int d = 0; d < x.rank(); ++d) {
    if (is_summed[d]) row.push_back(x.shape()[d]);
  }
  return typical_value(element_count(row)).value_or(0) > kLongestKeptRow;
}

/// It may miss a NaN. The sum then finds it.
Tensor row_maxima(const Tensor& x, const std::vector<bool>& is_summed, const Softmax& options) {
  if (options.pattern) return line_maxima(*options.pattern, x);
  Shape shape = x.shape();
  std::vector<Axis> row;
  for (int d = 0; d < x.rank(); ++d) {
    if (is_summed[d]) row.push_back(reduce_axis(0, std::exchange(shape[d], 1), concat("r", d)));
  }
  if (row.empty()) return x;
  const auto maximum = [&](std::vector<Expr> at) {
    for (int d = 0, next = 0; d < x.rank(); ++d) {
      if (is_summed[d]) at[d] = row[next++];
    }
    return reduce(greatest_number(), {x(at)}, row)[0];
  };
  return compute(shape, maximum, "max");
}

Tensor row_sums(const Tensor& terms, const Softmax& options) {
  if (options.pattern) return line_sums(*options.pattern, terms);
  const Tensor sums = reduce_sum(terms, {options.axes, true});
  const bool is_double = terms.dtype() == DataType::floating(64);
  return is_double ? extended_sums(sums, {}, terms.dtype(), {terms}) : sums;
}

/// `result`, scaled, added to what was there before, and rounded to the type of `model`.
Tensor blended(const std::string& user, Tensor result, const Tensor& model,
               const Softmax& options) {
  const DataType type = result.dtype();
  const auto scaled = [&](const Tensor& x, const std::optional<Operand>& factor) {
    const auto product = [&](Values v) { return cast(type, v[0]) * cast(type, v[1]); };
    return factor ? map_elements({x, *factor}, product, user + ".scaled") : x;
  };
  if (options.beta && !options.previous) throw ValueError(user, ": beta has nothing to scale");
  result = scaled(result, options.alpha);
  if (options.previous) {
    expect_like(user, "out", *options.previous, model);
    result = elementwise("add", {result, scaled(widened(user, *options.previous), options.beta)});
  }
  return type == model.dtype() ? result : cast_elements(result, model.dtype());
}

}  // namespace

Tensor softmax(const Tensor& x, const Softmax& options) {
  const bool is_log = options.algorithm == SoftmaxAlgorithm::kLog;
  const bool is_fast = options.algorithm == SoftmaxAlgorithm::kFast;
  const std::string user = is_log ? "log_softmax" : "softmax";
  const std::vector<bool> is_summed = axis_flags(user, options.axes, x.rank());
  const Tensor wide = widened(user, x);
  const Tensor shifted =
      is_fast ? wide : elementwise("subtract", {wide, row_maxima(wide, is_summed, options)});
  const Tensor first = elementwise("exp", {shifted});
  const Tensor second =
      !options.pattern && has_long_rows(x, is_summed) ? elementwise("exp", {shifted}) : first;
  if (!is_log) {
    // The reciprocal of an unshifted sum could overflow.
    const auto share = [&](Values v) { return is_fast ? v[0] / v[1] : v[0] * (1 / v[1]); };
    return blended(user, map_elements({second, row_sums(first, options)}, share, user), x, options);
  }
  // The maximum's term of 1 would swallow the small ones, so such terms are counted apart.
  const Tensor rest =
      map_elements({first}, [](Values e) { return select(e[0] == 1, 0, e[0]); }, user + ".rest");
  const Tensor ones = map_elements(
      {second}, [](Values e) { return cast(DataType::signed_int(64), e[0] == 1); }, user + ".ones");
  const Tensor logarithm = map_elements(
      {row_sums(rest, options), row_sums(ones, options)},
      [](Values v) { return math("log1p", {v[0] + (v[1] - 1)}); }, user + ".log");
  return blended(user, elementwise("subtract", {shifted, logarithm}), x, options);
}

Tensor softmax_gradient(const Tensor& y, const Tensor& dy, const Softmax& options) {
  const bool is_log = options.algorithm == SoftmaxAlgorithm::kLog;
  const std::string user = is_log ? "log_softmax_backward" : "softmax_backward";
  axis_flags(user, options.axes, y.rank());
  expect_like(user, "dy", dy, y);
  const Tensor result = widened(user, y);
  const Tensor incoming = widened(user, dy);
  const Tensor sums =
      row_sums(is_log ? incoming : elementwise("multiply", {result, incoming}), options);
  const auto gradient = [&](Values v) {
    return is_log ? v[1] - math("exp", {v[0]}) * v[2] : v[0] * (v[1] - v[2]);
  };
  return blended(user, map_elements({result, incoming, sums}, gradient, user), y, options);
}

}  // namespace tulle::topi
