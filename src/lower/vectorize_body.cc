#include "lower/vectorize_body.h"

#include <algorithm>

#include "ir/analyzer.h"
#include "ir/fold.h"
#include "ir/walk.h"
#include "lower/names.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::BinaryOp;

// A mask repeats its condition in every load, so nested conditions would multiply in size.
constexpr int64_t kLongestRepeatedCondition = 200;

bool varies(const Expr& expr) { return expr.type().is_vector(); }

/// An expression that is the same in every lane stays a scalar.
class Widener {
 public:
  Widener(const ir::For& loop, const Expr& first, int lanes) : loop_(loop), lanes_(lanes) {
    variables_[loop.variable] = ir::Ramp::make(first, 1, lanes);
  }

  /// Statements run only while some lane of `mask` is on.
  Stmt widen(const Stmt& stmt, const Expr& mask) {
    if (const auto* inner = as<ir::For>(stmt)) return loop(*inner, mask);
    if (const auto* branch = as<ir::If>(stmt)) return conditional(*branch, mask);
    Names names;
    const auto* let = as<ir::Let>(stmt);
    const Stmt wide = let != nullptr ? binding(*let, mask, names) : simple(stmt, mask, names);
    return with_names(names, wide);
  }

 private:
  Stmt simple(const Stmt& stmt, const Expr& mask, Names& names) {
    if (as<ir::CallExtern>(stmt) != nullptr) refuse("it calls an extern function");
    if (as<ir::Barrier>(stmt) != nullptr) refuse("it holds a barrier");

    std::vector<Expr> exprs = stmt->exprs;
    Names* const store_names = as<ir::Store>(stmt) != nullptr ? &names : nullptr;
    for (Expr& expr : exprs) expr = widen(expr, mask, store_names);
    const bool any_varies = std::any_of(exprs.begin(), exprs.end(), varies);
    if (const auto* store = as<ir::Store>(stmt)) {
      const Expr offset = address(store->buffer, exprs[1]);
      // Under a mask, one element may be meant for the one lane that is on.
      if (varies(offset) || (any_varies && mask.defined())) {
        return ir::Store::make(store->buffer, {spread(offset)}, spread(exprs[0]), mask);
      }
      if (any_varies) refuse("its iterations write the same element of " + store->buffer->name);
    } else if (const auto* check = as<ir::Assert>(stmt); check != nullptr && any_varies) {
      return ir::Assert::make(spread(exprs[0]), spread(exprs[1]), spread(exprs[2]),
                              check->text.resolve(exprs, 4), both(mask, spread(exprs[3])));
    } else if (const auto* hint = as<ir::Prefetch>(stmt); hint != nullptr && any_varies) {
      if (as<ir::Ramp>(exprs[0]) == nullptr)
        refuse("it prefetches scattered elements of " + hint->buffer->name);
      exprs[0] = exprs[0]->args[0];
    } else if (any_varies) {
      refuse("the lanes would need different amounts of work or storage");
    }
    if (const auto* allocate = as<ir::Allocate>(stmt)) {
      per_lane_.insert(allocate->buffer.get());
      exprs.emplace_back(lanes_);
    }
    std::vector<Stmt> stmts = stmt->stmts;
    for (Stmt& child : stmts) child = widen(child, mask);
    return ir::with_children(stmt, std::move(exprs), std::move(stmts));
  }

  /// The lanes for which an expression is evaluated.
  struct Lanes {
    Expr mask;
    bool may_be_none = false;
    /// Where long conditions are named before the statement, if they can be.
    Names* names = nullptr;
    /// What the scalar selects around the expression require, if there are any.
    Expr guard;
    std::unordered_map<const ir::ExprNode*, Expr> done;
  };

  [[noreturn]] void refuse(const std::string& reason) const {
    throw ScheduleError("vectorize: the loop ", loop_.variable, " cannot be vectorized, because ",
                        reason);
  }

  Expr spread(const Expr& expr) const {
    return varies(expr) ? expr : ir::Broadcast::make(expr, lanes_);
  }

  static Expr both(const Expr& mask, const Expr& more) {
    if (as<ir::Broadcast>(more) != nullptr && ir::is_integer(more->args[0], 1) && mask.defined())
      return mask;
    return mask.defined() ? ir::Binary::make(BinaryOp::kAnd, mask, more) : more;
  }

  static Expr any_lane(const Expr& mask) { return ir::Call::make(ir::Intrinsic::kAnyLane, {mask}); }

  Stmt loop(const ir::For& inner, const Expr& mask) {
    if (inner.loop_kind != LoopKind::kSerial)
      refuse(concat("the loop ", inner.variable, " inside it is vectorized or parallel"));
    const Expr begin = widen(inner.begin(), mask);
    const Expr end = widen(inner.end(), mask);
    if (!varies(begin) && !varies(end))
      return ir::For::make(inner.variable, begin, end, LoopKind::kSerial,
                           widen(inner.body(), mask));
    // The lanes may start at different places, so long as they take the same number of steps.
    const Expr extent = widen(ir::Analyzer().simplify(inner.end() - inner.begin()), mask);
    if (varies(extent))
      refuse(concat("the length of the loop ", inner.variable, " differs between its iterations"));
    const Expr step = ir::Variable::make(as<ir::Variable>(inner.variable)->name);
    return ir::For::make(
        step, 0, extent, LoopKind::kSerial,
        widen(ir::substitute(inner.body(), {{inner.variable, inner.begin() + step}}), mask));
  }

  Stmt conditional(const ir::If& branch, const Expr& mask) {
    const Expr condition = widen(branch.condition(), mask);
    if (!varies(condition))
      return ir::If::make(condition, widen(branch.then_case(), mask),
                          widen(branch.else_case(), mask));
    // Named, because the first arm may store to what the condition reads.
    const Expr taken = ir::Variable::make("taken", condition.type());
    const auto arm = [&](const Expr& lanes, const Stmt& body) {
      return ir::is_no_op(body) ? body : ir::If::make(any_lane(lanes), widen(body, lanes));
    };
    return ir::Let::make(
        taken, condition,
        ir::Sequence::make({arm(both(mask, taken), branch.then_case()),
                            arm(both(mask, ir::negate(taken)), branch.else_case())}));
  }

  Stmt binding(const ir::Let& let, const Expr& mask, Names& names) {
    const Expr value = widen(let.value(), mask, &names);
    const bool stays_ramp = as<ir::Ramp>(value) != nullptr && !value->reads_memory;
    const Expr name = varies(value)
                          ? ir::Variable::make(as<ir::Variable>(let.variable)->name, value.type())
                          : let.variable;
    variables_[let.variable] = stays_ramp ? value : name;
    const Stmt body = widen(let.body(), mask);
    return stays_ramp ? body : ir::Let::make(name, value, body);
  }

  /// Each lane has its own copy of what is allocated inside the loop, interleaved with the others.
  Expr address(const ir::BufferRef& buffer, const Expr& offset) const {
    if (per_lane_.count(buffer.get()) == 0) return offset;
    return arithmetic(BinaryOp::kAdd, arithmetic(BinaryOp::kMul, offset, lanes_),
                      ir::Ramp::make(0, 1, lanes_));
  }

  /// Keeps sums and multiples of ramps as ramps, which is how contiguous accesses are recognised.
  Expr arithmetic(BinaryOp op, const Expr& a, const Expr& b) const {
    if (!varies(a) && !varies(b)) return ir::fold(op, a, b);
    const auto is_line = [](const Expr& e) { return !varies(e) || as<ir::Ramp>(e) != nullptr; };
    if (a.type().is_index() && is_line(a) && is_line(b)) {
      const auto base = [](const Expr& e) { return varies(e) ? e->args[0] : e; };
      const auto stride = [](const Expr& e) { return varies(e) ? e->args[1] : Expr(0); };
      if (op == BinaryOp::kAdd || op == BinaryOp::kSub) {
        return ir::Ramp::make(ir::fold(op, base(a), base(b)), ir::fold(op, stride(a), stride(b)),
                              lanes_);
      }
      if (op == BinaryOp::kMul && varies(a) != varies(b)) {
        return ir::Ramp::make(base(a) * base(b), varies(a) ? stride(a) * b : stride(b) * a, lanes_);
      }
    }
    return ir::Binary::make(op, spread(a), spread(b));
  }

  Expr widen(const Expr& expr, const Expr& mask, Names* names = nullptr) {
    Lanes lanes{mask, false, names};
    return widen(expr, lanes);
  }

  Expr widen(const Expr& expr, Lanes& lanes) {
    if (expr->args.empty() && as<ir::Load>(expr) == nullptr) {
      const auto found = variables_.find(expr);
      return found == variables_.end() ? expr : found->second;
    }
    if (const auto found = lanes.done.find(expr.get()); found != lanes.done.end())
      return found->second;
    return lanes.done.emplace(expr.get(), widen_operation(expr, lanes)).first->second;
  }

  Expr widen_operation(const Expr& expr, Lanes& lanes) {
    if (const auto* choice = as<ir::Select>(expr)) return selection(*choice, lanes);
    std::vector<Expr> args = expr->args;
    for (Expr& arg : args) arg = widen(arg, lanes);
    if (const auto* load = as<ir::Load>(expr)) {
      const Expr offset = address(load->buffer, args[0]);
      if (varies(offset)) return ir::Load::make(load->buffer, {offset}, lanes.mask);
      const Expr element = ir::Load::make(load->buffer, {offset});
      return lanes.may_be_none
                 ? ir::Select::make(any_lane(lanes.mask), element, constant(element.type(), 0))
                 : element;
    }
    if (std::none_of(args.begin(), args.end(), varies)) return ir::with_args(expr, std::move(args));
    if (const auto* binary = as<ir::Binary>(expr)) return arithmetic(binary->op, args[0], args[1]);
    if (as<ir::Cast>(expr) != nullptr)
      return ir::Cast::make(expr.type().with_lanes(lanes_), args[0]);
    const auto* call = as<ir::Call>(expr);
    if (call != nullptr && call->intrinsic == ir::Intrinsic::kExchange)
      return ir::with_args(expr, std::move(args));
    if (call != nullptr && (call->intrinsic == ir::Intrinsic::kAnyInLanes ||
                            call->intrinsic == ir::Intrinsic::kAnyInBlock))
      refuse("it holds a barrier");
    for (Expr& arg : args) arg = spread(arg);
    return ir::with_args(expr, std::move(args));
  }

  /// `condition` where `guard` holds. It is not evaluated elsewhere.
  static Expr guarded(const Expr& guard, const Expr& condition) {
    if (!guard.defined()) return condition;
    const Expr never = ir::make_bool(false);
    return ir::Select::make(
        guard, condition,
        varies(condition) ? ir::Broadcast::make(never, condition.type().lanes) : never);
  }

  Expr selection(const ir::Select& choice, Lanes& lanes) {
    Expr condition = widen(choice.condition(), lanes);
    if (varies(condition) && condition->size > kLongestRepeatedCondition &&
        lanes.names != nullptr) {
      lanes.names->emplace_back(ir::Variable::make("chosen", condition.type()),
                                guarded(lanes.guard, condition));
      condition = lanes.names->back().first;
    }
    const auto arm = [&](const Expr& value, const Expr& chosen) {
      if (!value->reads_memory && varies(condition)) return widen(value, lanes);
      Lanes narrowed =
          varies(condition)
              ? Lanes{both(lanes.mask, chosen), true, lanes.names, lanes.guard}
              : Lanes{lanes.mask, lanes.may_be_none, lanes.names, guarded(lanes.guard, chosen)};
      return widen(value, narrowed);
    };
    const Expr if_true = arm(choice.if_true(), condition);
    const Expr if_false = arm(choice.if_false(), ir::negate(condition));
    if (!varies(condition) && !varies(if_true) && !varies(if_false))
      return ir::Select::make(condition, if_true, if_false);
    return ir::Select::make(condition, spread(if_true), spread(if_false));
  }

  const ir::For& loop_;
  int lanes_;
  ir::Substitution variables_;
  ir::BufferSet per_lane_;
};

}  // namespace

Stmt widen(const ir::For& loop, const Expr& first, int lanes, const Expr& mask) {
  return Widener(loop, first, lanes).widen(loop.body(), mask);
}

}  // namespace tulle::lowering
