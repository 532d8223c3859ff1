#include "ir/linear.h"
#include "lower/passes.h"

namespace tulle::lowering {
namespace {

using ir::as;

/// The one value of `variable` for which `condition` holds, or nothing.
Expr solve(const Expr& condition, const Expr& variable) {
  const auto* equation = ir::as_binary(condition, ir::BinaryOp::kEq);
  if (equation == nullptr || !equation->a().type().is_index()) return {};
  const ir::Linear difference = ir::Linear::of(equation->a()).minus(ir::Linear::of(equation->b()));
  const int64_t coefficient = difference.coefficient_of(variable);
  if (coefficient != 1 && coefficient != -1) return {};
  const Expr value = difference.without(variable).times(-coefficient).to_expr();
  return ir::uses(value, variable) ? Expr() : value;
}

bool does_more_than_store(const Stmt& stmt) {
  return as<ir::Store>(stmt) == nullptr && as<ir::Let>(stmt) == nullptr &&
         as<ir::Sequence>(stmt) == nullptr;
}

/// Whether the loop is a part of a tile, which has iterations and runs on one thread.
bool is_tile_loop(const ir::For& loop) {
  return (loop.loop_kind == LoopKind::kUnrolled || loop.loop_kind == LoopKind::kVectorized) &&
         ir::as_integer(loop.begin()) && ir::as_integer(loop.begin()) < ir::as_integer(loop.end());
}

}  // namespace

Stmt collapse_selective_loops(const Stmt& body) {
  return ir::rewrite_stmts(body, [](const Stmt& node) {
    const auto* loop = as<ir::For>(node);
    if (loop == nullptr || ir::is_block_loop(loop->loop_kind) ||
        loop->loop_kind == LoopKind::kParallel || ir::is_thread_loop(loop->loop_kind))
      return node;
    std::vector<const ir::For*> tile;
    Stmt innermost = loop->body();
    while (as<ir::For>(innermost) != nullptr && is_tile_loop(*as<ir::For>(innermost)))
      innermost = tile.emplace_back(as<ir::For>(innermost))->body();
    const auto* branch = as<ir::If>(innermost);
    if (branch == nullptr || !ir::is_no_op(branch->else_case()) ||
        ir::any_stmt(branch->then_case(), does_more_than_store))
      return node;
    const Expr value = solve(branch->condition(), loop->variable);
    if (!value.defined() || ir::reads_any(value, ir::written_buffers(node))) return node;
    Stmt stores = branch->then_case();
    for (auto inner = tile.rbegin(); inner != tile.rend(); ++inner) {
      const ir::For& each = **inner;
      if (ir::uses(value, each.variable)) return node;
      stores = ir::For::make(each.variable, each.begin(), each.end(), each.loop_kind, stores);
    }
    const Expr inside = loop->begin() <= loop->variable && loop->variable < loop->end();
    // A loop without iterations reads nothing.
    return ir::If::make(loop->begin() < loop->end(),
                        ir::Let::make(loop->variable, value, ir::If::make(inside, stores)));
  });
}

}  // namespace tulle::lowering
