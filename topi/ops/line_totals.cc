#include "ops/line_totals.h"

#include <limits>

#include "expect.h"
#include "ops/entry_nests.h"
#include "shapes.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

/// The reduction of `x` in `type`, or else its sum.
Tensor line_totals(const SparseOperand& pattern, const Tensor& x, const std::string& name,
                   DataType type, const std::optional<Reducer>& reducer = {}) {
  if (x.rank() != 1) expect_rank(name, "the values", x, 2);
  expect_same(name, "the number of values", x.shape()[0], "that of entries", pattern.entries());
  Shape shape = x.shape();
  shape[0] = pattern.length(0);
  const auto of_row = [&](Values row) {
    const auto term = [&](const Expr& position) {
      std::vector<Expr> at = row;
      at[0] = pattern.entry_at(position);
      return cast(type, x(at));
    };
    return pattern.fold_row(row[0], term, reducer);
  };
  const Tensor totals = compute(shape, of_row, name + ".state");
  const Tensor rounded = compute(
      shape, [&](Values at) { return cast(x.dtype(), totals(at)); },
      with_nest(name, nest_of_totals(pattern, totals)));
  const auto of_entry = [&](std::vector<Expr> at) {
    at[0] = pattern.coordinates(0)(at[0]);
    return rounded(at);
  };
  return compute(x.shape(), of_entry, name + ".spread");
}

}  // namespace

Reducer greatest_number() {
  return {[](Values a, Values b) { return std::vector{select(b[0] > a[0], b[0], a[0])}; },
          [](const auto& types) {
            return std::vector{constant(types[0], -std::numeric_limits<double>::infinity())};
          }};
}

Tensor line_maxima(const SparseOperand& pattern, const Tensor& x) {
  return line_totals(pattern, x, "line_max", x.dtype(), greatest_number());
}

Tensor line_sums(const SparseOperand& pattern, const Tensor& x) {
  return line_totals(pattern, x, "line_sum", total_type(x.dtype()));
}

}  // namespace tulle::topi
