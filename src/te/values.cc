#include "tulle/te/values.h"

#include <dmlc/logging.h>

#include <unordered_map>

#include "ir/analyzer.h"
#include "ir/evaluate.h"
#include "ir/walk.h"
#include "te/schedule_node.h"

namespace tulle {
namespace {

using Known = std::unordered_map<const ir::Buffer*, ir::Number>;

ir::Number element_of(const Tensor& formula, Known& known) {
  if (const auto found = known.find(formula.buffer().get()); found != known.end())
    return found->second;
  const Operation op = formula.op();
  const ir::Number number = ir::evaluate(op.body().at(formula.output_index()), [&](const Expr& x) {
    const auto* load = ir::as<ir::Load>(x);
    CHECK(load != nullptr) << x;
    return element_of(Tensor(load->buffer), known);
  });
  return known[formula.buffer().get()] = number;
}

}  // namespace

Expr vouched_size_var(const std::string& name, int64_t typical, int64_t least) {
  return ir::Variable::make_size(name, typical, least);
}

void vouch_for(Schedule& schedule, const Tensor& array) {
  const auto found = schedule.node().by_op.find(array.op().get());
  if (found != schedule.node().by_op.end()) found->second->trusted = true;
}

Expr with_variables(const Expr& size, const std::function<Expr(const Expr&)>& replace) {
  const Expr replaced = ir::rewrite_exprs(size, [&](const Expr& node) {
    return ir::as<ir::Variable>(node) != nullptr ? to_index(replace(node)) : node;
  });
  return replaced->args.empty() ? replaced : ir::Analyzer().simplify(replaced);
}

bool is_zero_formula(const Tensor& formula) {
  Known known;
  const ir::Number number = element_of(formula, known);
  return formula.dtype().is_inexact() ? number.real == 0 && number.imaginary == 0
                                      : number.integer == 0;
}

}  // namespace tulle
