#include "lower/gpu/converge.h"

#include <unordered_set>

#include "ir/analyzer.h"
#include "ir/fold.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::Intrinsic;
using ir::Team;

bool is_collective(const Expr& expr, Team team) {
  const auto* call = as<ir::Call>(expr);
  if (call == nullptr) return false;
  if (team == Team::kBlock) return call->intrinsic == Intrinsic::kAnyInBlock;
  return call->intrinsic == Intrinsic::kAnyInLanes || call->intrinsic == Intrinsic::kExchange ||
         ir::multiplies_tiles(call->intrinsic);
}

/// Whether a barrier comes before all else that `stmt` does.
bool opens_with(const Stmt& stmt, Team team) {
  if (const auto* barrier = as<ir::Barrier>(stmt)) return barrier->team == team;
  const bool transparent = as<ir::Allocate>(stmt) != nullptr || as<ir::Sequence>(stmt) != nullptr;
  return transparent && !stmt->stmts.empty() && opens_with(stmt->stmts[0], team);
}

class Converger {
 public:
  explicit Converger(Team team) : team_(team) {
    for (int d = 0; d < (team == Team::kLanes ? 1 : 3); ++d)
      divergent_.insert(ir::thread_variable(d).get());
  }

  /// The whole team runs the result. Those for which `active` holds, one at least, do the work.
  Stmt run(const Stmt& stmt, const Expr& active) {
    if (!involves(stmt, team_))
      return ir::is_integer(active, 1) || ir::is_no_op(stmt) ? stmt : ir::If::make(active, stmt);
    if (const auto* together = as<ir::Together>(stmt);
        together != nullptr && together->team == team_) {
      return run(together->body(), ir::make_bool(true));
    }
    if (const auto* together = as<ir::Together>(stmt);
        together != nullptr && team_ == Team::kBlock) {
      return by_groups(active, [&](const Expr& group) {
        return ir::Together::make(together->team, run(together->body(), group));
      });
    }
    if (const auto* let = as<ir::Let>(stmt); let != nullptr && diverges(let->value())) {
      divergent_.insert(let->variable.get());
      if (depends_on(let->value(), along_x_)) {
        along_x_.insert(let->variable.get());
      } else if (let->value()->reads_memory && involves(let->body(), Team::kLanes)) {
        return by_groups(active, [&](const Expr& group) {
          return ir::Let::make(let->variable, if_active(let->value(), group),
                               run(let->body(), active));
        });
      }
      return ir::Let::make(
          let->variable,
          is_collective(let->value(), team_) ? let->value() : if_active(let->value(), active),
          run(let->body(), active));
    }
    if (const auto* branch = as<ir::If>(stmt); branch != nullptr && diverges(branch->condition())) {
      const Expr taken = ir::Variable::make("taken", DataType::boolean());
      divergent_.insert(taken.get());
      return ir::Let::make(taken, if_active(branch->condition(), active),
                           ir::Sequence::make({arm(branch->then_case(), active && taken),
                                               arm(branch->else_case(), active && !taken)}));
    }
    if (const auto* loop = as<ir::For>(stmt);
        loop != nullptr && (diverges(loop->begin()) || diverges(loop->end()))) {
      return ragged(*loop, active);
    }
    if (const auto* allocate = as<ir::Allocate>(stmt);
        allocate != nullptr && allocate->team == Team::kThread) {
      private_.insert(allocate->buffer.get());
    }
    return without_double_barriers(
        ir::map_stmts(stmt, [&](const Stmt& child) { return run(child, active); }));
  }

 private:
  using Variables = std::unordered_set<const ir::ExprNode*>;

  /// What lanes do together, and the values that they have in common, need the idle lanes of a busy
  /// group too. `body` gets the condition that some lane of the group is active.
  static Stmt by_groups(const Expr& active, const std::function<Stmt(const Expr&)>& body) {
    if (ir::is_integer(active, 1)) return body(active);
    const Expr group = ir::Variable::make("busy", DataType::boolean());
    return ir::Let::make(group, ir::Call::make(Intrinsic::kAnyInLanes, {active}), body(group));
  }

  bool diverges(const Expr& expr) const { return depends_on(expr, divergent_); }

  bool depends_on(const Expr& expr, const Variables& variables) const {
    return ir::reads_any(expr, private_) ||
           ir::any_expr(expr, [&](const Expr& node) { return variables.count(node.get()) != 0; });
  }

  static Expr if_active(const Expr& value, const Expr& active) {
    return value->reads_memory ? select(active, value, constant(value.type(), 0)) : value;
  }

  Expr vote(const Expr& condition) const {
    return ir::Call::make(team_ == Team::kBlock ? Intrinsic::kAnyInBlock : Intrinsic::kAnyInLanes,
                          {condition});
  }

  Stmt arm(const Stmt& body, const Expr& active) {
    Stmt inside = run(body, active);
    if (!involves(body, team_)) return inside;
    const Expr any = ir::Variable::make("any", DataType::boolean());
    return ir::Let::make(any, vote(active), ir::If::make(any, inside));
  }

  Stmt ragged(const ir::For& loop, const Expr& active) {
    const Expr extent = ir::Analyzer().simplify(loop.end() - loop.begin());
    const Expr& step = loop.variable;  // From here on it counts from 0.
    const Stmt body = ir::substitute(loop.body(), {{loop.variable, loop.begin() + step}});
    if (!diverges(extent) && !ir::is_block_loop(loop.loop_kind))
      return ir::For::make(step, 0, extent, loop.loop_kind, run(body, active));
    if (loop.loop_kind != LoopKind::kSerial) {
      throw ScheduleError(
          "the loop ", loop.variable,
          " holds a barrier and its length differs between threads, so it must be serial");
    }
    const auto counter = std::make_shared<const ir::Buffer>("steps", DataType::signed_int(64));
    const Expr count = to_index(ir::Load::make(counter, {}));
    const auto set = [&](const Expr& value) {
      return ir::Store::make(counter, {}, cast(counter->dtype, value));
    };
    const Expr length = if_active(extent, active);
    const Stmt iteration = ir::Let::make(
        step, count, ir::Sequence::make({run(body, active && step < length), set(step + 1)}));
    return ir::Allocate::make(
        counter, {},
        ir::Sequence::make({set(0), ir::While::make(vote(active && count < length), iteration)}));
  }

  Stmt without_double_barriers(const Stmt& stmt) const {
    if (as<ir::Sequence>(stmt) == nullptr) return stmt;
    std::vector<Stmt> kept;
    for (size_t i = 0; i < stmt->stmts.size(); ++i) {
      const bool doubled = as<ir::Barrier>(stmt->stmts[i]) != nullptr &&
                           opens_with(stmt->stmts[i], team_) && i + 1 < stmt->stmts.size() &&
                           opens_with(stmt->stmts[i + 1], team_);
      if (!doubled) kept.push_back(stmt->stmts[i]);
    }
    return ir::Sequence::make(kept);
  }

  Team team_;
  Variables divergent_;
  /// Those of them that differ within a group of lanes.
  Variables along_x_{ir::thread_variable(0).get()};
  ir::BufferSet private_;
};

}  // namespace

bool involves(const Stmt& stmt, Team team) {
  return ir::any_stmt(stmt, [&](const Stmt& node) {
    if (const auto* barrier = as<ir::Barrier>(node)) return barrier->team == team;
    if (const auto* together = as<ir::Together>(node)) return together->team == team;
    return !node->exprs.empty() && is_collective(node->exprs[0], team);
  });
}

Stmt converge(const Stmt& body, Team team) {
  return Converger(team).run(body, ir::make_bool(true));
}

}  // namespace tulle::lowering
