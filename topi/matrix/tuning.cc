#include "matrix/tuning.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>

#include "matrix/tuning_record.h"
#include "matrix/tuning_search.h"
#include "tulle/base/error.h"
#include "tulle/topi/tuning.h"

namespace tulle::topi {

struct TuningScope::State {
  TuningOptions options;
  uint32_t number = 0;
  /// The keys of the searches that have run to their end, also of those that gave no record.
  std::set<std::string> searched;
};

namespace {

std::atomic<uint32_t> scopes_opened{0};
std::atomic<uint32_t> records_made{0};

/// The number of this thread's newest scope, or 0. Every product reads it.
thread_local uint32_t scope_number = 0;

/// Weak, because a coroutine may close its scope out of turn or on another thread.
thread_local std::vector<std::weak_ptr<TuningScope::State>> scopes;

std::shared_ptr<TuningScope::State> newest_scope() {
  std::shared_ptr<TuningScope::State> scope;
  while (!scopes.empty() && !(scope = scopes.back().lock())) scopes.pop_back();
  scope_number = scope ? scope->number : 0;
  return scope;
}

int64_t milliseconds_of(const TuningOptions& options) {
  return std::llround(std::min(options.seconds, 1e9) * 1e3);
}

/// A record counts only for a plan that the planner offers, so none can ask for an invalid one.
std::optional<Plan> plan_of(const matrix::Record& record, const std::vector<Plan>& candidates) {
  const auto found = std::find_if(candidates.begin(), candidates.end(), [&](const Plan& plan) {
    return matrix::spell(plan) == record.plan;
  });
  if (found == candidates.end()) return std::nullopt;
  Plan plan = *found;
  const std::string tally =
      concat("A tuning record chose this plan, of ", record.tried, " that were tried");
  if (found == candidates.begin()) {
    plan.reason = concat(tally, ". It is also the planner's choice. ", plan.reason);
  } else if (record.percent > 100) {
    plan.reason = concat(tally, ": it ran ", static_cast<double>(record.percent) / 100,
                         " times as fast as the planner's choice.");
  } else {
    plan.reason = tally + ".";
  }
  return plan;
}

}  // namespace

TuningScope::TuningScope(TuningOptions options) {
  if (!std::isfinite(options.seconds) || options.seconds <= 0) {
    throw ValueError("tuning: seconds must be finite and above 0, but is ", options.seconds);
  }
  state_ = std::make_shared<State>(State{std::move(options), ++scopes_opened, {}});
  scopes.push_back(state_);
  scope_number = state_->number;
}

TuningScope::~TuningScope() {
  state_.reset();
  newest_scope();
}

uint64_t plan_epoch() {
  return uint64_t{scope_number} << 32 | records_made.load(std::memory_order_acquire);
}

namespace matrix {

std::optional<Plan> tuned_plan(const Trial& trial) {
  const std::shared_ptr<TuningScope::State> scope = trial.may_run ? newest_scope() : nullptr;
  // The check of a candidate's result knows real numbers alone.
  if (trial.result_type.is_complex()) return std::nullopt;
  if (trial.pattern.entries() == 0 || (!scope && !may_have_records())) return std::nullopt;

  const cache::Key key = record_key(trial);
  const std::optional<Record> record = find_record(key);
  if (!scope && !record) return std::nullopt;
  const std::vector<Plan> candidates =
      candidate_plans(trial.pattern, trial.job, trial.target, trial.prepare);
  std::optional<Plan> recorded = record ? plan_of(*record, candidates) : std::nullopt;
  if (!scope || trial.width == 0 || scope->searched.count(key.text()) != 0) return recorded;

  // A search that ran out of time is worth repeating only with more.
  const int64_t milliseconds = milliseconds_of(scope->options);
  if (recorded && (record->tried == record->candidates || milliseconds <= record->milliseconds)) {
    return recorded;
  }
  const std::optional<Outcome> outcome = search(trial, candidates, scope->options);
  scope->searched.insert(key.text());
  if (!outcome || (recorded && outcome->tried < record->tried)) return recorded;

  const Record made{spell(candidates[outcome->winner]), outcome->tried,
                    static_cast<int64_t>(candidates.size()), milliseconds,
                    std::llround(outcome->speedup * 100)};
  keep_record(key, made);
  ++records_made;
  return plan_of(made, candidates);
}

}  // namespace matrix
}  // namespace tulle::topi
