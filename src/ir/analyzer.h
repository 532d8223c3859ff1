// What is known about sizes at one point of a program, and what follows from it.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/linear.h"
#include "ir/walk.h"

namespace tulle::ir {

/// The variable behind tulle::thread_count(). It is at least 1.
const Expr& thread_count_variable();

/// Holds facts of the form "this linear form is not negative", and proves others by eliminating
/// atoms from the innermost outwards. It is sound but not complete: false means "not proved".
class Analyzer {
 public:
  /// By their last atoms, each oldest first.
  using SettledFacts = std::unordered_map<Expr, std::vector<Linear>, ExprHash, ExprEqual>;

  /// Forgets, when it ends, what was assumed since it began.
  class Scope {
   public:
    explicit Scope(Analyzer& analyzer) : analyzer_(analyzer), size_(analyzer.facts_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { analyzer_.facts_.resize(size_); }

   private:
    Analyzer& analyzer_;
    size_t size_;
  };

  /// Facts that read these buffers are ignored, since a later store could undo them.
  void set_changing_buffers(BufferSet buffers) { changing_ = std::move(buffers); }

  /// Keeps the parts of `condition` that compare sizes.
  void assume(const Expr& condition);
  /// begin <= variable < end
  void assume_within(const Expr& variable, const Expr& begin, const Expr& end);

  /// Makes what has been assumed permanent. Copies share those facts, and a proof looks them up, so
  /// thousands cost no more than a few. It may be called once, outside any Scope.
  void settle();

  bool can_prove(const Expr& condition);
  bool can_prove_nonnegative(const Linear& form) const;
  std::optional<int64_t> lower_bound(const Linear& form) const;
  std::optional<int64_t> upper_bound(const Linear& form) const;
  std::optional<int64_t> upper_bound(const Expr& size) {
    return upper_bound(Linear::of(simplify(size)));
  }

  /// An expression with the same value wherever the facts hold. Sizes come out in a canonical form.
  Expr simplify(const Expr& expr);

 private:
  void assume_simplified(const Expr& condition);

  std::shared_ptr<const SettledFacts> settled_;
  std::vector<Linear> facts_;
  BufferSet changing_;
};

}  // namespace tulle::ir
