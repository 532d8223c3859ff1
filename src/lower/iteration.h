// Turning a stage's splits, fusions and balances into loops.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/analyzer.h"
#include "lower/definitions.h"
#include "tulle/base/target.h"

namespace tulle::lowering {

/// Whether a loop's iterations end up side by side in the code.
constexpr bool is_spread(LoopKind kind) {
  return kind == LoopKind::kVectorized || kind == LoopKind::kUnrolled;
}

/// The extent is never negative.
struct Range {
  Expr begin;
  Expr extent;
  /// If defined, the constant that the extent is except where a tail or a border cuts it short.
  Expr usual;
};

/// What is settled at one place in a stage's loop nest.
struct Point {
  ir::Substitution values;
  /// Starts with the output axes. Any other axis gets its range when the first loop needs it.
  std::unordered_map<Expr, Range, ir::ExprHash, ir::ExprEqual> ranges;
  /// Inner axes that got their range before their outer axis had a value, and so may overshoot.
  std::vector<Axis> overshooting;
  /// Loops of a peeled tail, which run one element at a time.
  std::vector<Axis> scalar_loops;
  /// Whether each tail must be one piece, because a loop's iterations address an accumulator.
  bool whole_tails = false;

  bool knows(const Axis& axis) const { return values.count(axis) != 0; }
};

/// `body` inside `outer`, statements that are given outermost first and without their bodies.
Stmt enclose(const std::vector<Stmt>& outer, Stmt body);

class Iteration {
 public:
  using Body = std::function<Stmt(const Point&)>;

  /// While a body is being made, `analyzer` knows all that holds there, and `enclosing` ends with
  /// the loops, lets and branches around it.
  Iteration(const te::StageNode& stage, const Definitions& definitions, const Target& target,
            ir::Analyzer& analyzer, std::vector<Stmt>& enclosing)
      : stage_(stage),
        definitions_(definitions),
        target_(target),
        analyzer_(analyzer),
        enclosing_(enclosing) {}

  /// The loop over `axis`, one of the stage's loops. `body` is called once per copy of the body:
  /// for the full chunks of a split, and for each piece of its tail. It runs only for points of the
  /// domain, and sees the value of every axis that the loops so far determine.
  Stmt loop(const Axis& axis, Point point, const Body& body);

  /// As `loop`, for the one iteration `value`, of a loop that starts at 0 and is known to have it.
  Stmt at(const Axis& axis, const Expr& value, Point point, const Body& body);

  const Target& target() const { return target_; }

 private:
  /// Forgets, when it ends, the facts and enclosing statements added since it began.
  class Scope {
   public:
    explicit Scope(Iteration& owner)
        : facts_(owner.analyzer_), enclosing_(owner.enclosing_), size_(enclosing_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { enclosing_.resize(size_); }

   private:
    ir::Analyzer::Scope facts_;
    std::vector<Stmt>& enclosing_;
    size_t size_;
  };

  /// What a loop's bounds need around them, outermost first.
  using Prelude = std::vector<std::function<Stmt(const Stmt&)>>;

  Range range_of(const Axis& axis, Point& point, Prelude& prelude);
  Range reduction_range(const Axis& axis, const Point& point, Prelude& prelude);
  Range split_range(const te::Split& split, const Axis& axis, Point& point, Prelude& prelude);
  Range item_range(const te::Balance& balance, Point& point, Prelude& prelude);
  /// Both give `value` a variable; `bind` only if it reads memory.
  Expr bind(const std::string& label, const Expr& value, Prelude& prelude);
  Expr name(const std::string& label, const Expr& value, Prelude& prelude);

  /// The split whose outer axis this is, if its tail is still to be given a body of its own.
  const te::Split* split_with_tail(const Axis& axis, const Point& point);
  Tail policy_of(const te::Split& split) const;
  Stmt full_chunk(const te::Split& split, const Expr& chunk, Point point, const Body& body);
  Stmt tail(const te::Split& split, const Expr& chunk, Point point, const Body& body);

  Stmt define(const Axis& axis, const Expr& value, const Point& point, const Body& body);
  Stmt propagate(const Axis& axis, const Expr& value, Point point, const Body& body);
  Stmt take_turn(const te::Permutation& permutation, Point point, const Body& body);
  Expr row_length(const Range& inner) const;
  Stmt unfuse(const te::Fuse& fuse, const Point& point, const Body& body);
  Stmt when(const Expr& condition, const std::function<Stmt()>& then_case,
            const std::function<Stmt()>& else_case = {});

  const te::StageNode& stage_;
  const Definitions& definitions_;
  const Target& target_;
  ir::Analyzer& analyzer_;
  std::vector<Stmt>& enclosing_;
};

}  // namespace tulle::lowering
