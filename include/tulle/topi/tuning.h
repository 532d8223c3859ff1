// Choosing the plans of SparseMatrix products by measurement. See docs/tuning.md.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace tulle::topi {

/// How far the search for one plan has come.
struct TuningProgress {
  /// The matrix and the operand, for people.
  std::string product;
  /// From 0 to 1. The last report of a search, and no other, has 1.
  double fraction = 0;
  int tried = 0;
  int candidates = 0;
  /// Of the best plan so far over the planner's.
  double speedup = 1;
};

struct TuningOptions {
  /// For each plan. A step that has begun, such as compiling one candidate, is finished.
  double seconds = 10;
  /// Called between steps. What it throws ends the search without a record, and reaches the caller
  /// of the product.
  std::function<void(const TuningProgress&)> observer;
};

/// While one exists, a product on the thread that made it searches for its plan, unless a record
/// holds one. Of several, the newest counts.
class TuningScope {
 public:
  /// Throws ValueError unless `seconds` is finite and positive.
  explicit TuningScope(TuningOptions options = {});
  TuningScope(const TuningScope&) = delete;
  TuningScope& operator=(const TuningScope&) = delete;
  ~TuningScope();

  struct State;

 private:
  std::shared_ptr<State> state_;
};

/// Changes whenever tuning may give this thread's products other plans, and so other bits.
uint64_t plan_epoch();

}  // namespace tulle::topi
