#include "matrix/tuning_search.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "matrix/tuning_check.h"
#include "tulle/base/error.h"

namespace tulle::topi::matrix {
namespace {

/// Long enough that the clock and the wait for a GPU do not show.
constexpr double kTurnSeconds = 1e-3;
constexpr double kReportSeconds = 0.05;

// A challenger must be faster by kMargin in kWins rounds before it fails to be in kLosses. One that
// is only as fast does so less than once in 50 duels, however noisy the machine.
constexpr double kMargin = 1.02;
constexpr size_t kWins = 10;
constexpr size_t kLosses = 3;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Whether `step` gave true. A candidate that cannot be built or run is only a loser.
template <typename Step>
bool succeeds(const Step& step) {
  try {
    return step();
  } catch (const std::exception&) {
    return false;
  }
}

struct Contender {
  Trial::Run product;
  /// In one turn.
  int64_t calls = 1;
};

class Search {
 public:
  Search(const Trial& trial, const std::vector<Plan>& candidates, const TuningOptions& options)
      : trial_(trial), candidates_(candidates), options_(options) {
    progress_.product =
        concat(trial.pattern.rows, " x ", trial.pattern.columns, ", width ", trial.width);
    progress_.candidates = static_cast<int>(candidates.size());
  }

  std::optional<Outcome> run() {
    report(0);
    std::optional<Contender> best;
    size_t winner = 0;
    double longest_preparation = 0;
    const bool has_room = succeeds([&] {
      scratch_.emplace(trial_);
      return true;
    });
    for (size_t i = 0; has_room && i < candidates_.size(); ++i) {
      if (longest_preparation >= seconds_left()) break;
      const double started = now();
      std::optional<Contender> challenger = prepare(candidates_[i]);
      longest_preparation = std::max(longest_preparation, now() - started);

      const std::optional<double> gain = challenger && best ? duel(*challenger, *best) : 1;
      if (!gain) break;
      if (challenger && (!best || *gain > 1)) {
        best = std::move(challenger);
        winner = i;
        progress_.speedup *= *gain;
      }
      ++progress_.tried;
      report_running();
    }
    report(1);
    if (!best || progress_.tried < std::min(2, progress_.candidates)) return std::nullopt;
    return Outcome{winner, progress_.tried, progress_.speedup};
  }

 private:
  double seconds_left() const { return options_.seconds - (now() - started_); }

  void report(double fraction) {
    progress_.fraction = fraction;
    if (options_.observer) options_.observer(progress_);
    reported_ = now();
  }

  void report_running() {
    const double of_plans = static_cast<double>(progress_.tried) / progress_.candidates;
    report(std::min(std::max(of_plans, 1 - seconds_left() / options_.seconds), 0.99));
  }

  double seconds_per_call(const Contender& contender) const {
    const double started = now();
    scratch_->run(contender.product, contender.calls);
    return std::max(now() - started, 1e-9) / static_cast<double>(contender.calls);
  }

  /// Nothing if the plan fails or gives a wrong result.
  std::optional<Contender> prepare(const Plan& plan) const {
    Contender contender;
    const bool right = succeeds([&] {
      contender.product = trial_.ready(plan);
      if (!scratch_->is_right(contender.product)) return false;
      const double calls = std::ceil(kTurnSeconds / seconds_per_call(contender));
      contender.calls = static_cast<int64_t>(std::min(calls, 1e4));
      return true;
    });
    return right ? std::optional(std::move(contender)) : std::nullopt;
  }

  double take_turn(const Contender& contender) const {
    // The other's layout has just filled the caches. A slow product outgrows them anyway.
    if (contender.calls > 1) scratch_->run(contender.product, 1);
    return seconds_per_call(contender);
  }

  /// How many times as fast the challenger is, or 1 unless it wins. Nothing if time ran out. The
  /// two take turns, so that a change in the machine's speed meets both.
  std::optional<double> duel(const Contender& challenger, const Contender& holder) {
    std::vector<double> ratios;
    size_t wins = 0;
    double round_seconds = 0;
    while (wins < kWins) {
      if (ratios.size() - wins == kLosses) return 1;
      if (now() - reported_ >= kReportSeconds) report_running();
      if (round_seconds >= seconds_left()) return std::nullopt;
      const double started = now();
      const bool ran = succeeds([&] {
        const bool leads = ratios.size() % 2 == 0;
        const double first = take_turn(leads ? challenger : holder);
        const double second = take_turn(leads ? holder : challenger);
        ratios.push_back(leads ? second / first : first / second);
        return true;
      });
      if (!ran) return 1;
      if (ratios.back() > kMargin) ++wins;
      round_seconds = now() - started;
    }
    std::sort(ratios.begin(), ratios.end());
    return ratios[ratios.size() / 2];
  }

  const Trial& trial_;
  const std::vector<Plan>& candidates_;
  const TuningOptions& options_;
  const double started_ = now();
  double reported_ = 0;
  TuningProgress progress_;
  std::optional<ScratchProduct> scratch_;
};

}  // namespace

std::optional<Outcome> search(const Trial& trial, const std::vector<Plan>& candidates,
                              const TuningOptions& options) {
  return Search(trial, candidates, options).run();
}

}  // namespace tulle::topi::matrix
