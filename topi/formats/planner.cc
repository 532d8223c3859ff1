#include "formats/planner.h"

#include <algorithm>
#include <functional>
#include <iomanip>

#include "formats/binned/binned.h"
#include "formats/csr/csr.h"
#include "formats/csr/plans.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace formats {

bool has_rising_rows(const sparse::Pattern& pattern) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      const auto* end = indices + indptr[row + 1];
      if (std::adjacent_find(indices + indptr[row], end, std::greater_equal()) != end) return false;
    }
    return true;
  });
}

Survey::Survey(const sparse::Pattern& given, const Job& task, const Target& machine,
               bool may_prepare)
    : pattern(given),
      job(task),
      target(machine),
      prepare(may_prepare),
      rows(sparse::row_statistics(given)),
      lanes(machine.vector_lanes(sum_type(task.matrix_type, task.dense_type))),
      entries(static_cast<double>(given.entries())),
      density(rows.mean / static_cast<double>(std::max<int64_t>(given.columns, 1))) {}

bool Survey::suits_inspection() const {
  constexpr int64_t kFewestEntries = 256;
  return pattern.entries() >= kFewestEntries && pattern.entries() <= kMaxSmallEntries / 2 &&
         pattern.columns <= std::min(16 * pattern.entries(), kMaxSmallEntries);
}

bool Survey::suits_dense_multipliers() const {
  return target.is_cuda() && prepare && job.work == Work::kProduct && !job.extended &&
         job.matrix_type.is_float() && job.matrix_type == job.dense_type && suits_inspection();
}

std::string rounded(double value) { return concat("", std::setprecision(3), value); }

Plan with(Plan plan, const std::string& name, int64_t value) {
  (plan.layout.parameters.count(name) != 0 ? plan.layout.parameters : plan.choices)[name] = value;
  plan.reason = concat("The rule's kernel, but with ", name, " = ", value, ".");
  return plan;
}

namespace {

bool goes_to_cusparse(const sparse::Pattern& pattern, const Job& job, const Target& target) {
  return target.is_cuda() && job.is_usual() &&
         calls_cusparse(target, sum_type(job.matrix_type, job.dense_type)) &&
         has_rising_rows(pattern);
}

Plan by_rule(const Survey& survey) {
  const bool on_gpu = survey.target.is_cuda();
  const Job& job = survey.job;
  if (job.schedule == NamedSchedule::kVector)
    return (on_gpu ? gpu_rows::vector : cpu_rows::vector)(survey);
  if (job.schedule == NamedSchedule::kAdaptive) return adaptive_plan(survey);
  // A GPU gives each element of a batched fold a thread, whatever the format.
  if (on_gpu && job.work == Work::kBatchedFold) return gpu_rows::plain(survey);
  for (const Format& format : all_formats()) {
    if (format.claim == nullptr) continue;
    if (std::optional<Plan> plan = format.claim(survey)) return *plan;
  }
  return (on_gpu ? gpu_rows::plain : cpu_rows::unclaimed)(survey);
}

}  // namespace
}  // namespace formats

Widths class_of_width(int64_t width) {
  if (width == 1) return {1, 1};
  if (width <= 4) return {2, 4};
  if (width == 16 || width == 32 || width == 64) return {width, width};
  if (width % 128 == 0) return {128, INT64_MAX, 128};
  int64_t least = 5;
  for (const int64_t most : {16, 32, 48, 64, 96}) {
    if (width <= most) return {least, most};
    least = most + 1;
  }
  return {least};
}

Job with_options(Job job, const ProductOptions& options) {
  if (options.schedule == "vector") {
    job.schedule = NamedSchedule::kVector;
  } else if (options.schedule == "adaptive") {
    job.schedule = NamedSchedule::kAdaptive;
  } else if (!options.schedule.empty()) {
    throw ValueError("matmul: schedule must be 'vector' or 'adaptive', but is '", options.schedule,
                     "'");
  }
  job.extended = options.extended && sum_type(job.matrix_type, job.dense_type).is_inexact();
  return job;
}

Plan choose_plan(const sparse::Pattern& pattern, const Job& job, const Target& target,
                 bool prepare) {
  if (formats::goes_to_cusparse(pattern, job, target))
    return {{"csr", {}}, {}, job.widths, "The target asks for cuSPARSE, which takes CSR."};
  return formats::by_rule({pattern, job, target, prepare});
}

std::vector<Plan> candidate_plans(const sparse::Pattern& pattern, const Job& job,
                                  const Target& target, bool prepare) {
  std::vector<Plan> plans{choose_plan(pattern, job, target, prepare)};
  if (formats::goes_to_cusparse(pattern, job, target) || job.schedule != NamedSchedule::kPlanned)
    return plans;
  const formats::Survey survey(pattern, job, target, prepare);
  for (const formats::Format& format : formats::all_formats()) {
    if (format.rivals == nullptr) continue;
    for (const Plan& plan : format.rivals(survey, plans[0])) {
      const auto is_same = [&](const Plan& other) {
        return other.layout.format == plan.layout.format &&
               other.layout.parameters == plan.layout.parameters && other.choices == plan.choices;
      };
      if (std::none_of(plans.begin(), plans.end(), is_same)) plans.push_back(plan);
    }
  }
  return plans;
}

}  // namespace tulle::topi
