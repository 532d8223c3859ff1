#include "tulle/te/views.h"

#include <algorithm>

#include "ir/walk.h"

namespace tulle {

bool is_view(const Tensor& tensor) {
  const Operation op = tensor.op();
  if (op.kind() != Operation::Kind::kCompute) return false;
  const Expr& value = op.body()[tensor.output_index()];
  return ir::as<ir::Load>(value) != nullptr &&
         std::none_of(value->args.begin(), value->args.end(),
                      [](const Expr& subscript) { return subscript->reads_memory; });
}

Expr with_inlined(const Expr& expr, const Tensor& tensor) {
  const Operation op = tensor.op();
  return ir::rewrite_exprs(expr, [&](const Expr& node) {
    const auto* load = ir::as<ir::Load>(node);
    if (load == nullptr || load->buffer != tensor.buffer()) return node;
    const std::vector<Expr> at = load->subscripts();
    ir::Substitution place;
    for (size_t d = 0; d < at.size(); ++d) place[op.axes()[d]] = at[d];
    return ir::substitute(op.body()[tensor.output_index()], place);
  });
}

}  // namespace tulle
