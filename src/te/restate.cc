#include "tulle/te/restate.h"

#include <algorithm>

#include "ir/walk.h"
#include "te/schedule_node.h"

namespace tulle {
namespace {

Expr with_reads(const Operation& op, const Reading& read) {
  ir::Substitution zeros;
  for (const Axis& axis : op.axes()) {
    if (ir::is_integer(axis.end(), 1)) zeros[axis] = 0;
  }
  return ir::rewrite_exprs(ir::substitute(op.body()[0], zeros), [&](const Expr& node) {
    const auto* load = ir::as<ir::Load>(node);
    return load == nullptr ? node : read(Tensor(load->buffer), load->subscripts());
  });
}

}  // namespace

void for_each_read(const Operation& op,
                   const std::function<void(const Tensor&, const std::vector<Expr>&)>& visit) {
  with_reads(op, [&](const Tensor& tensor, const std::vector<Expr>& subscripts) {
    visit(tensor, subscripts);
    return tensor(subscripts);
  });
}

bool mentions(const Expr& expr, const Axis& axis) { return ir::uses(expr, axis); }

bool gathers(const Operation& op) {
  const auto is_gather = [](const Expr& node) {
    return ir::as<ir::Load>(node) != nullptr &&
           std::any_of(node->args.begin(), node->args.end(),
                       [](const Expr& subscript) { return subscript->reads_memory; });
  };
  return std::any_of(op.body().begin(), op.body().end(),
                     [&](const Expr& value) { return ir::any_expr(value, is_gather); });
}

Tensor restated(const Operation& op, const std::vector<Axis>& axes, const std::vector<Expr>& at,
                const Reading& read, const Label& label) {
  ir::Substitution point;
  for (size_t d = 0; d < at.size(); ++d) point[op.axes()[d]] = at[d];
  return compute(axes, {ir::substitute(with_reads(op, read), point)}, label)[0];
}

bool is_part_of(const Tensor& tensor, const Schedule& schedule) {
  return schedule.node().by_op.count(tensor.op().get()) != 0;
}

}  // namespace tulle
