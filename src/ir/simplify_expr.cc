// Analyzer::simplify. Algebra applies to sizes alone: integer elements wrap and floating ones
// round, so for them only constants are folded.
#include <algorithm>
#include <numeric>

#include "ir/analyzer.h"
#include "ir/fold.h"

namespace tulle::ir {
namespace {

/// Whether assuming `condition` or its opposite can teach anything: it is a comparison of scalar
/// sizes, or is joined from one by logical operators.
bool compares_sizes(const Expr& condition) {
  if (condition.type() != DataType::boolean()) return false;
  if (as<Binary>(condition) != nullptr && condition->args[0].type().is_index()) return true;
  return std::any_of(condition->args.begin(), condition->args.end(), compares_sizes);
}

class Simplifier {
 public:
  explicit Simplifier(Analyzer& analyzer) : analyzer_(analyzer) {}

  Expr simplify(const Expr& expr) {
    if (expr->args.empty()) return expr;
    if (expr->depth <= 4) return rewrite(expr);
    if (const auto found = done_.find(expr.get()); found != done_.end()) return found->second;
    return done_.emplace(expr.get(), rewrite(expr)).first->second;
  }

 private:
  Expr rewrite(const Expr& expr) {
    if (const auto* choice = as<Select>(expr)) return selection(*choice);
    if (expr.type() == DataType::index() && as<Binary>(expr) != nullptr)
      return recombine(size(expr)).to_expr();
    Expr result = map_args(expr, [this](const Expr& arg) { return simplify(arg); });
    if (result.type().is_vector()) return result;
    if (const auto* converted = as<Cast>(result))
      return fold_cast(result.type(), converted->value());
    const auto* binary = as<Binary>(result);
    if (binary == nullptr) return result;
    if (binary->a().type().is_index()) return comparison(binary->op, binary->a(), binary->b());
    if (binary->op == BinaryOp::kXor && result.type().is_bool() && is_integer(binary->b(), 1)) {
      return negate(binary->a());
    }
    return fold(binary->op, binary->a(), binary->b());
  }

  Expr selection(const Select& choice) {
    const Expr condition = simplify(choice.condition());
    if (const std::optional<int64_t> known = as_integer(condition)) {
      return simplify(*known != 0 ? choice.if_true() : choice.if_false());
    }
    // Under new facts an arm is simplified afresh, which takes exponential time in a chain.
    const bool informative = compares_sizes(condition);
    const auto arm = [&](const Expr& fact, const Expr& value) {
      if (!informative) return simplify(value);
      const Analyzer::Scope scope(analyzer_);
      analyzer_.assume(fact);
      return analyzer_.simplify(value);
    };
    const Expr if_true = arm(condition, choice.if_true());
    const Expr if_false = arm(negate(condition), choice.if_false());
    return equal(if_true, if_false) ? if_true : Select::make(condition, if_true, if_false);
  }

  bool at_least(const Linear& form, int64_t least) const {
    return analyzer_.can_prove_nonnegative(form.plus(-least));
  }

  Expr comparison(BinaryOp op, const Expr& a, const Expr& b) const {
    const Linear gap = Linear::of(b).minus(Linear::of(a));
    const Linear reverse = gap.times(-1);
    if (op == BinaryOp::kLt || op == BinaryOp::kLe) {
      const int64_t strict = op == BinaryOp::kLt ? 1 : 0;
      if (at_least(gap, strict)) return make_bool(true);
      if (at_least(reverse, 1 - strict)) return make_bool(false);
    } else {
      if (at_least(gap, 1) || at_least(reverse, 1)) return make_bool(op == BinaryOp::kNe);
      if (at_least(gap, 0) && at_least(reverse, 0)) return make_bool(op == BinaryOp::kEq);
    }
    return fold(op, a, b);
  }

  Linear size(const Expr& expr) {
    const auto* binary = as<Binary>(expr);
    if (binary == nullptr) return Linear::of(simplify(expr));
    const auto operand = [&](const Expr& arg) {
      return arg->depth > 4 ? Linear::of(simplify(arg)) : size(arg);
    };
    const Linear a = operand(binary->a());
    const Linear b = operand(binary->b());
    if (binary->op == BinaryOp::kAdd) return a.plus(b);
    if (binary->op == BinaryOp::kSub) return a.minus(b);
    if (binary->op == BinaryOp::kMul && b.is_constant()) return a.times(b.constant);
    if (binary->op == BinaryOp::kMul && a.is_constant()) return b.times(a.constant);
    if (binary->op == BinaryOp::kMin || binary->op == BinaryOp::kMax)
      return extreme(binary->op, a, b);
    if (binary->op == BinaryOp::kDiv || binary->op == BinaryOp::kMod) {
      const bool quotient = binary->op == BinaryOp::kDiv;
      if (b.is_constant() && b.constant > 0 && !a.wrapped) return divide(a, b.constant, quotient);
      if (at_least(a, 0) && at_least(b.minus(a), 1)) return quotient ? Linear() : a;
    }
    return Linear::of(fold(binary->op, recombine(a).to_expr(), recombine(b).to_expr()));
  }

  Linear extreme(BinaryOp op, const Linear& a, const Linear& b) const {
    const bool is_min = op == BinaryOp::kMin;
    if (at_least(b.minus(a), 0)) return is_min ? a : b;
    if (at_least(a.minus(b), 0)) return is_min ? b : a;
    const Expr x = a.to_expr();
    const Expr y = b.to_expr();
    return Linear::of(compare(x, y) > 0 ? fold(op, x, y) : fold(op, y, x));
  }

  /// Writes `form` as divisor · whole + rest, with the constant of `rest` in [0, divisor).
  static std::pair<Linear, Linear> separate(const Linear& form, int64_t divisor) {
    Linear whole{{}, floor_div(form.constant, divisor)};
    Linear rest{{}, floor_mod(form.constant, divisor)};
    for (const Linear::Term& term : form.terms) {
      if (term.coefficient % divisor == 0) {
        whole.terms.push_back({term.atom, term.coefficient / divisor});
      } else {
        rest.terms.push_back(term);
      }
    }
    return {whole, rest};
  }

  /// The k with k · divisor <= form < (k + 1) · divisor, if there is one.
  std::optional<int64_t> fixed_quotient(const Linear& form, int64_t divisor) const {
    const std::optional<int64_t> low = analyzer_.lower_bound(form);
    if (!low) return std::nullopt;
    const int64_t quotient = floor_div(*low, divisor);
    const Linear room = Linear{{}, divisor}.times(quotient + 1).minus(form);
    return at_least(room, 1) ? std::optional(quotient) : std::nullopt;
  }

  /// The quotient or the remainder of `form` by a positive constant.
  Linear divide(const Linear& form, int64_t divisor, bool quotient) const {
    const auto [whole, rest] = separate(form, divisor);
    if (const std::optional<int64_t> fixed = fixed_quotient(rest, divisor)) {
      return quotient ? whole.plus(*fixed) : rest.plus(Linear{{}, divisor}, -*fixed);
    }
    // With 0 <= r < 4, (4x + r) / 16 is x / 4 and (4x + r) % 16 is 4 · (x % 4) + r.
    for (const Linear::Term& term : rest.terms) {
      const int64_t step = std::gcd(term.coefficient, divisor);
      if (step == 1) continue;
      const auto [steps, small] = separate(rest, step);
      if (fixed_quotient(small, step) != 0) continue;
      const Linear part = divide(steps, divisor / step, quotient);
      return quotient ? whole.plus(part) : small.plus(part, step);
    }
    const Linear atom = Linear::of(
        Binary::make(quotient ? BinaryOp::kDiv : BinaryOp::kMod, rest.to_expr(), divisor));
    return quotient ? whole.plus(atom) : atom;
  }

  /// Turns x / c · c + x % c back into x, as when fused axes address one array.
  Linear recombine(const Linear& form) const {
    for (const Linear::Term& term : form.terms) {
      const Binary* remainder = as_binary(term.atom, BinaryOp::kMod);
      if (remainder == nullptr) continue;
      const Expr& divisor = remainder->b();
      const Expr quotient = Binary::make(BinaryOp::kDiv, remainder->a(), divisor);
      const Linear whole = Linear::of(fold(BinaryOp::kMul, quotient, divisor));
      const Linear rest = form.without(term.atom).plus(whole, -term.coefficient);
      if (!whole.is_constant() && rest.coefficient_of(whole.terms[0].atom) == 0 &&
          at_least(Linear::of(divisor), 1)) {
        return recombine(rest.plus(Linear::of(remainder->a()), term.coefficient));
      }
    }
    return form;
  }

  Analyzer& analyzer_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

}  // namespace

Expr Analyzer::simplify(const Expr& expr) {
  const Expr result = Simplifier(*this).simplify(expr);
  return equal(result, expr) ? expr : result;
}

}  // namespace tulle::ir
