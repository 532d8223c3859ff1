// Features for each entry of a pattern, which is the first operand. Each of the two operators is
// the other's gradient. The rows of a matrix are the columns of its transpose.
#include "ops/entry_features.h"

#include "graph/operators/parts.h"
#include "tulle/topi/aggregation.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

void relate_at_columns(Sizing& node) {
  node.equal(node.length(0, 1), node.length(1, 0));
  node.fix(1, 1);
}

Results define_totals(C call) {
  const int which = choice(call["reduce"], {"min", "max", "sum"}, "column_totals: reduce");
  if (which == 2) return column_totals(call.matrix(), call.x(1));
  return column_totals(call.matrix(), call.x(1), extreme_reducer(static_cast<Extreme>(which)));
}

Value spread(S s, const Value& x) { return apply("at_columns", {s.operands[0], x}); }

Value summed(S s, const Value& x) {
  return apply("column_totals", {s.operands[0], x}, {{"reduce", "sum"}});
}

/// Ties share the gradient of an extreme.
Value of_totals(S s) {
  if (s["reduce"].text() == "sum") return spread(s, s.dy());
  const Value is_chosen = (s.x() == spread(s, s.y())) | apply("isnan", {s.x()});
  const Value ties = summed(s, astype(is_chosen, DataType::floating(32)));
  return where(is_chosen, spread(s, s.dy() / maximum(ties, 1)), 0);
}

}  // namespace

void relate_totals(Sizing& node) {
  node.equal(node.entries(0), node.length(1, 0));
  node.fix(1, 1);
}

void add_entry_features(Table& table) {
  table.insert(
      table.end(),
      {{"at_columns",
        "sd",
        "",
        relate_at_columns,
        [](C call) { return at_columns(call.matrix(), call.x(1)); },
        {nullptr, [](S s) { return summed(s, s.dy()); }}},
       {"column_totals", "sd", "reduce", relate_totals, define_totals, {nullptr, of_totals}}});
}

}  // namespace tulle::topi::graph
