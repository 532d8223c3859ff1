#include <algorithm>

#include "ir/linear.h"
#include "ir/simplify.h"
#include "lower/passes.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::BinaryOp;

// Two mirrors and the elements that they leave out take four.
constexpr int kMostCuts = 6;
// A loop up to this long is cheaper with masks than with parts whose lengths are unknown.
constexpr int64_t kLongestMasked = 256;

/// Whether its iterations only store values, which no sum in registers has to line up with.
bool only_stores(const ir::For& loop) {
  const ir::BufferSet written = ir::written_buffers(loop.body());
  return !ir::any_stmt(loop.body(), [&](const Stmt& node) {
    const auto reads_back = [&](const Expr& expr) { return ir::reads_any(expr, written); };
    return as<ir::For>(node) != nullptr || as<ir::While>(node) != nullptr ||
           as<ir::Allocate>(node) != nullptr ||
           std::any_of(node->exprs.begin(), node->exprs.end(), reads_back);
  });
}

/// The values of the loop's variable at which `node` may turn, if it compares that with a size.
std::vector<Expr> turning_points(const Expr& node, const ir::For& loop) {
  const auto* binary = as<ir::Binary>(node);
  if (binary == nullptr || binary->a().type() != DataType::index() || node->reads_memory) return {};
  const BinaryOp op = binary->op;
  if (!ir::is_comparison(op) && op != BinaryOp::kMin && op != BinaryOp::kMax) return {};
  const ir::Linear gap = ir::Linear::of(binary->a()).minus(ir::Linear::of(binary->b()));
  const int64_t slope = gap.coefficient_of(loop.variable);
  if (gap.wrapped || (slope != 1 && slope != -1)) return {};
  const Expr level = gap.without(loop.variable).times(-slope).to_expr();
  const bool varies =
      ir::uses(level, loop.variable) || ir::any_stmt(loop.body(), [&](const Stmt& stmt) {
        const auto* let = as<ir::Let>(stmt);
        return let != nullptr && ir::uses(level, let->variable);
      });
  if (varies) return {};
  if (op == BinaryOp::kEq || op == BinaryOp::kNe) return {level, level + 1};
  return {(op == BinaryOp::kLt) == (slope == 1) ? level : level + 1};
}

class Separator {
 public:
  explicit Separator(ir::Analyzer& analyzer) : analyzer_(analyzer) {}

  Stmt separate(const Stmt& stmt) {
    const auto* loop = as<ir::For>(stmt);
    if (loop == nullptr || loop->loop_kind != LoopKind::kVectorized) {
      return ir::map_stmts_with_facts(stmt, analyzer_,
                                      [this](const Stmt& child) { return separate(child); });
    }
    if (loop->begin()->reads_memory || loop->end()->reads_memory || !only_stores(*loop))
      return stmt;
    cuts_left_ = kMostCuts;
    return cut(stmt);
  }

 private:
  Stmt cut(const Stmt& stmt) {
    const ir::For& loop = *as<ir::For>(stmt);
    const Expr point = cuts_left_ > 0 ? next_cut(loop) : Expr();
    if (!point.defined()) return stmt;
    --cuts_left_;
    const Stmt first = part(loop, loop.begin(), min(point, loop.end()), loop.variable < point);
    const Stmt second = part(loop, max(point, loop.begin()), loop.end(), loop.variable >= point);
    return ir::Sequence::make({first, second});
  }

  Stmt part(const ir::For& loop, const Expr& from, const Expr& to, const Expr& fact) {
    const Expr begin = analyzer_.simplify(from);
    const Expr end = analyzer_.simplify(to);
    const Expr variable = ir::Variable::make(as<ir::Variable>(loop.variable)->name);
    const ir::Substitution renamed = {{loop.variable, variable}};
    const ir::Analyzer::Scope scope(analyzer_);
    analyzer_.assume_within(variable, begin, end);
    analyzer_.assume(ir::substitute(fact, renamed));
    const Stmt body = ir::simplify(ir::substitute(loop.body(), renamed), analyzer_);
    return cut(ir::For::make(variable, begin, end, LoopKind::kVectorized, body));
  }

  /// A turning point that may lie within the loop, or nothing.
  Expr next_cut(const ir::For& loop) {
    std::vector<Expr> points;
    ir::for_each_expr(loop.body(), [&](const Expr& node) {
      for (const Expr& point : turning_points(node, loop)) points.push_back(point);
    });
    for (const Expr& point : points) {
      if (analyzer_.can_prove(point <= loop.begin()) || analyzer_.can_prove(point >= loop.end()))
        continue;
      if (ir::as_integer(analyzer_.simplify(point - loop.begin())) ||
          analyzer_.upper_bound(loop.end() - loop.begin()).value_or(INT64_MAX) > kLongestMasked)
        return point;
    }
    return {};
  }

  ir::Analyzer& analyzer_;
  int cuts_left_ = 0;
};

}  // namespace

Stmt separate_borders(const Stmt& body, ir::Analyzer known) {
  known.set_changing_buffers(ir::written_buffers(body));
  return Separator(known).separate(body);
}

}  // namespace tulle::lowering
