#include "ir/analyzer.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/fold.h"
#include "tulle/base/process.h"

namespace tulle::ir {
namespace {

using Bound = std::optional<int64_t>;

// Bounds this large say nothing useful, and scaling them could overflow.
constexpr int64_t kHuge = int64_t{1} << 60;

// Of a condition in which products are looked for, written out.
constexpr int32_t kLargestFactored = 32;

/// One search for a constant lower bound, cut off after a fixed number of steps.
class BoundSearch {
 public:
  BoundSearch(const std::vector<Linear>& facts, const Analyzer::SettledFacts* settled)
      : facts_(facts), settled_(settled) {}

  /// The best bound found; the search stops at the first that reaches `enough`.
  Bound lower(const Linear& goal, int64_t enough) {
    if (goal.wrapped || std::abs(goal.constant) > kHuge) return std::nullopt;
    if (goal.is_constant()) return goal.constant;
    if (steps_left_-- <= 0) return std::nullopt;

    // Integers: 8x + 3 >= -4 gives x >= 0, and so 8x + 3 >= 3.
    const int64_t factor = goal.common_factor();
    Linear reduced = goal;
    reduced.constant = 0;
    for (Linear::Term& term : reduced.terms) term.coefficient /= factor;
    if (factor > kHuge) return std::nullopt;
    const int64_t needed = enough == kHuge ? kHuge : ceil_div(enough - goal.constant, factor);
    const Bound bound = eliminate(reduced, std::clamp(needed, -kHuge, kHuge));
    if (!bound || std::abs(*bound) > kHuge / factor) return std::nullopt;
    return *bound * factor + goal.constant;
  }

 private:
  bool nonnegative(const Expr& value, int64_t least = 0) {
    return lower(Linear::of(value), least) >= least;
  }

  /// Replaces the goal's last atom by each bound known for it.
  Bound eliminate(const Linear& goal, int64_t enough) {
    const Expr& atom = goal.terms.back().atom;
    const int64_t coefficient = goal.terms.back().coefficient;
    Bound best;
    const auto use = [&](const Linear& fact) {
      const int64_t own = fact.coefficient_of(atom);
      if (best >= enough || fact.wrapped || own == 0 || (own > 0) != (coefficient > 0)) return;
      // scale · goal = rest + |coefficient| · fact >= rest
      const int64_t scale = std::abs(own);
      if (scale > kHuge) return;
      const int64_t needed = std::abs(enough) < kHuge / scale ? (enough - 1) * scale + 1 : kHuge;
      const Bound rest = lower(goal.times(scale).plus(fact, -std::abs(coefficient)), needed);
      if (rest) best = std::max(best, Bound(ceil_div(*rest, scale)));
    };
    for (auto fact = facts_.rbegin(); fact != facts_.rend(); ++fact) {
      if (equal(fact->terms.back().atom, atom)) use(*fact);
    }
    if (settled_ != nullptr && best < enough) {
      if (const auto found = settled_->find(atom); found != settled_->end())
        std::for_each(found->second.rbegin(), found->second.rend(), use);
    }
    if (best >= enough) return best;
    for (const Linear& fact : facts_by_definition(atom)) use(fact);
    if (best >= enough) return best;

    // A minimum, maximum or selection is one of its last two operands.
    const bool is_min = as_binary(atom, BinaryOp::kMin) != nullptr;
    const bool is_max = as_binary(atom, BinaryOp::kMax) != nullptr;
    if (as<Select>(atom) != nullptr || (coefficient > 0 ? is_min : is_max)) {
      const auto with = [&](size_t from_end) {
        const Expr& operand = atom->args[atom->args.size() - from_end];
        return lower(goal.without(atom).plus(Linear::of(operand), coefficient), enough);
      };
      if (const Bound first = with(1); first > best)
        best = std::max(best, std::min(first, with(2)));
    }
    return best;
  }

  std::vector<Linear> facts_by_definition(const Expr& atom) {
    const Linear self = Linear::of(atom);
    const auto between = [&](int64_t low, const Linear& high) {
      return std::vector<Linear>{self.plus(-low), high.minus(self)};
    };
    if (atom.same_as(thread_count_variable())) return {self.plus(-1)};
    if (const auto* size = as<Variable>(atom); size != nullptr && size->least > 0)
      return {self.plus(-size->least)};
    if (const auto* widened = as<Cast>(atom)) {
      const DataType from = widened->value().type();
      if (from.is_bool()) return between(0, {{}, 1});
      if (from.is_float() || from.bits == 64) return {};
      return between(*as_integer(min_value(from)), {{}, *as_integer(max_value(from))});
    }
    const auto* binary = as<Binary>(atom);
    if (binary == nullptr) return {};
    const Linear a = Linear::of(binary->a());
    const Linear b = Linear::of(binary->b());
    const int64_t divisor = b.is_constant() && !b.wrapped ? b.constant : 0;
    switch (binary->op) {
      case BinaryOp::kMin: return {a.minus(self), b.minus(self)};
      case BinaryOp::kMax: return {self.minus(a), self.minus(b)};
      case BinaryOp::kDiv:
        if (divisor > 0) {
          const Linear remainder = a.plus(self, -divisor);
          return {remainder, remainder.times(-1).plus(divisor - 1)};
        }
        if (nonnegative(binary->a()) && nonnegative(binary->b())) return between(0, a);
        return {};
      case BinaryOp::kMod: {
        if (!nonnegative(binary->b(), 1)) return {};
        std::vector<Linear> facts = between(0, b.plus(-1));
        if (divisor > 0) {
          const Expr quotient = Binary::make(BinaryOp::kDiv, binary->a(), binary->b());
          const Linear zero = self.minus(a).plus(Linear::of(quotient), divisor);
          facts.insert(facts.end(), {zero, zero.times(-1)});
        }
        return facts;
      }
      case BinaryOp::kMul:
        // A product of loaded numbers may wrap; one of sizes does not.
        if (!atom->reads_memory && nonnegative(binary->a()) && nonnegative(binary->b()))
          return {self};
        return {};
      case BinaryOp::kAnd: return divisor > 0 ? between(0, b) : std::vector<Linear>();
      default: return {};
    }
  }

  const std::vector<Linear>& facts_;
  const Analyzer::SettledFacts* settled_;
  int steps_left_ = 400;
};

}  // namespace

const Expr& thread_count_variable() {
  return made_once([] { return Variable::make("thread_count"); });
}

// Made while the library loads, so that it sorts before every other variable in every run.
[[maybe_unused]] static const Expr& first_variable = thread_count_variable();

void Analyzer::assume(const Expr& condition) {
  // Simplified without the facts, which could reduce it to "true" and lose its stronger form.
  if (!condition.type().is_vector()) assume_simplified(Analyzer().simplify(condition));
}

void Analyzer::assume_simplified(const Expr& condition) {
  if (const auto* choice = as<Select>(condition);
      choice != nullptr && is_integer(choice->if_false(), 0)) {
    assume_simplified(choice->condition());
    assume_simplified(choice->if_true());
  }
  const auto* binary = as<Binary>(condition);
  if (binary == nullptr) return;
  if (binary->op == BinaryOp::kAnd) {
    assume_simplified(binary->a());
    assume_simplified(binary->b());
  }
  if (binary->op == BinaryOp::kXor && is_integer(binary->b(), 1)) {
    if (const Binary* either = as_binary(binary->a(), BinaryOp::kOr)) {
      assume_simplified(negate(either->a()));
      assume_simplified(negate(either->b()));
    }
  }
  if (!binary->a().type().is_index() || reads_any(condition, changing_)) return;
  const auto record = [this](const Linear& fact) {
    if (!fact.is_constant() && !fact.wrapped) facts_.push_back(fact);
  };
  const Linear gap = Linear::of(binary->b()).minus(Linear::of(binary->a()));
  if (binary->op == BinaryOp::kLt) record(gap.plus(-1));
  if (binary->op == BinaryOp::kLe || binary->op == BinaryOp::kEq) record(gap);
  if (binary->op == BinaryOp::kEq) record(gap.times(-1));
  if (binary->op == BinaryOp::kNe) {
    if (can_prove_nonnegative(gap)) record(gap.plus(-1));
    if (can_prove_nonnegative(gap.times(-1))) record(gap.times(-1).plus(-1));
  }
  if (condition->reads_memory) return;
  // If the lengths of several axes have a positive product, none of them is 0.
  const auto is_at_least = [this](const Expr& size, int64_t least) {
    return can_prove_nonnegative(Linear::of(size).plus(-least));
  };
  const std::function<void(const Expr&)> factor = [&](const Expr& node) {
    const Binary* product = as_binary(node, BinaryOp::kMul);
    if (product != nullptr && !as_integer(product->a()) && !as_integer(product->b()) &&
        is_at_least(node, 1) && is_at_least(product->a(), 0) && is_at_least(product->b(), 0)) {
      for (const Expr& size : node->args) {
        if (!is_at_least(size, 1)) record(Linear::of(size).plus(-1));
      }
    }
    for (const Expr& arg : node->args) factor(arg);
  };
  if (condition->size <= kLargestFactored) factor(condition);
}

void Analyzer::assume_within(const Expr& variable, const Expr& begin, const Expr& end) {
  assume(fold(BinaryOp::kLt, begin, end));
  assume(fold(BinaryOp::kLe, begin, variable));
  assume(fold(BinaryOp::kLt, variable, end));
}

void Analyzer::settle() {
  SettledFacts all;
  for (const Linear& fact : std::exchange(facts_, {})) all[fact.terms.back().atom].push_back(fact);
  settled_ = std::make_shared<const SettledFacts>(std::move(all));
}

bool Analyzer::can_prove(const Expr& condition) { return is_integer(simplify(condition), 1); }

bool Analyzer::can_prove_nonnegative(const Linear& form) const {
  return BoundSearch(facts_, settled_.get()).lower(form, 0) >= 0;
}

std::optional<int64_t> Analyzer::lower_bound(const Linear& form) const {
  return BoundSearch(facts_, settled_.get()).lower(form, kHuge);
}

std::optional<int64_t> Analyzer::upper_bound(const Linear& form) const {
  const Bound bound = lower_bound(form.times(-1));
  return bound ? Bound(-*bound) : std::nullopt;
}

}  // namespace tulle::ir
