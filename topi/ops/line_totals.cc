#include "ops/line_totals.h"

#include <limits>

#include "expect.h"
#include "ops/entry_nests.h"
#include "shapes.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

Tensor line_totals(const EntriesOfLines& entries, const Tensor& x, const std::string& name,
                   const std::function<Expr(const Expr&, const std::vector<Axis>&)>& total) {
  const Lines& lines = entries.lines;
  if (x.rank() != 1) expect_rank(name, "the values", x, 2);
  expect_same(name, "the number of values", x.shape()[0], "that of entries", lines.entries);
  Shape shape = x.shape();
  shape[0] = lines.count();
  const auto of_line = [&](std::vector<Expr> at) {
    const Axis position = lines.positions(at[0]);
    at[0] = lines.entry(position);
    return total(x(at), {position});
  };
  const Tensor totals = compute(shape, of_line, name + ".state");
  const Tensor rounded = compute(shape, [&](Values at) { return cast(x.dtype(), totals(at)); },
                                 {name, "", graph::nest_of_totals(lines, totals)});
  const auto of_entry = [&](std::vector<Expr> at) {
    at[0] = entries.owners(at[0]);
    return rounded(at);
  };
  return compute(x.shape(), of_entry, name + ".spread");
}

}  // namespace

Expr greatest_number(const Expr& value, const std::vector<Axis>& axes) {
  const Reducer greater{
      [](Values a, Values b) { return std::vector{select(b[0] > a[0], b[0], a[0])}; },
      [](const auto& types) {
        return std::vector{constant(types[0], -std::numeric_limits<double>::infinity())};
      }};
  return reduce(greater, {value}, axes)[0];
}

Tensor line_maxima(const EntriesOfLines& entries, const Tensor& x) {
  return line_totals(entries, x, "line_max", greatest_number);
}

Tensor line_sums(const EntriesOfLines& entries, const Tensor& x) {
  return line_totals(entries, x, "line_sum", [](const Expr& term, const std::vector<Axis>& axes) {
    return sum(cast(total_type(term.type()), term), axes);
  });
}

}  // namespace tulle::topi
