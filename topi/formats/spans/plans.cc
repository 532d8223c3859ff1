// When the planner chooses the format "spans", and with which parameters.
#include <cmath>

#include "formats/spans/spans.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"
#include "tulle/driver/processor.h"

namespace tulle::topi::formats::span_format {
namespace {

/// In cache, slots that are half full already beat a gather. But from memory, where a model's
/// weights lie, their padding would cost more than that gains.
constexpr double kLeastFill = 0.58;

bool comes_into_question(const Survey& survey) {
  const Job& job = survey.job;
  // Columns are taken one at a time, which for a few beats a padded tile only in a dense matrix.
  const bool is_narrow = job.widths.most <= (survey.density >= 0.45 ? 4 : 1);
  return survey.inspects() && is_narrow && job.work == Work::kProduct && !job.extended &&
         sum_type(job.matrix_type, job.dense_type) == DataType::floating(32) &&
         survey.density >= 0.03 && gathers_by_shuffling(survey.target);
}

Plan usual_plan(const Survey& survey) {
  // Enough rows to sort into even slices, and enough windows to share among threads.
  const int64_t window = power_of_two_above(survey.pattern.rows / 24, 32, kWidestWindow);
  return {{"spans", {{"lanes", survey.lanes}, {"window", window}}},
          {},
          survey.kernel_widths(),
          concat("At a density of ", rounded(100 * survey.density), "%, the entries of ",
                 survey.lanes, " rows lie close enough to share one load of the vector.")};
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) {
  if (!comes_into_question(survey)) return {};
  Plan plan = usual_plan(survey);
  const double fill = estimate_fill(survey.pattern, plan.layout);
  if (fill < kLeastFill) return {};
  plan.reason += concat(" They fill about ", std::lround(100 * fill), "% of the slots.");
  return plan;
}

std::vector<Plan> rivals(const Survey& survey, const Plan& /*first*/) {
  if (!comes_into_question(survey)) return {};
  const Plan usual = usual_plan(survey);
  if (estimate_fill(survey.pattern, usual.layout) < kLeastFill / 2) return {};
  return {usual, with(usual, "window", kWidestWindow)};
}

}  // namespace tulle::topi::formats::span_format
