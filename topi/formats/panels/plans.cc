// When the planner chooses the format "panels", and with which parameters.
#include "formats/panels/panels.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::panel_format {
namespace {

std::string panel_reason(const Survey& survey, int64_t height, int64_t panel) {
  return concat("At a density of ", rounded(100 * survey.density), "%, many rows reuse a panel of ",
                panel, " rows of the dense operand while it is in cache",
                height > 1 ? concat(", and groups of ", height, " share their loads.") : ".");
}

/// Rows share a dense load only where they share a column.
int64_t usual_height(const Survey& survey) {
  if (survey.fits_one_vector()) return 1;  // One sum a row would wait for each multiply-add.
  if (survey.density >= 0.12 && survey.target.vector_registers >= 32) return 4;
  return survey.density >= 0.07 ? 2 : 1;
}

/// The vectors of a tile: as many as the registers hold, unless fewer leave less padding.
int64_t usual_vectors(const Survey& survey, int64_t height) {
  const int64_t most = std::min<int64_t>(256 / survey.target.vector_bytes,
                                         (survey.target.vector_registers - 2) / (height + 1));
  if (survey.job.widths.most == INT64_MAX)
    return power_of_two_above(static_cast<double>(most + 1) / 2, 1, 16);
  const int64_t needed = (survey.job.widths.most + survey.lanes - 1) / survey.lanes;
  const int64_t tiles = (needed + most - 1) / most;
  return (needed + tiles - 1) / tiles;
}

Plan usual_plan(const Survey& survey, int64_t height, int64_t vectors = 0) {
  if (vectors == 0) vectors = usual_vectors(survey, height);
  const int64_t row_bytes = vectors * survey.target.vector_bytes;
  // A panel fits the first cache, unless its runs would then be too short.
  const double fitting =
      static_cast<double>(survey.target.l1_bytes) / static_cast<double>(row_bytes);
  const int64_t panel = power_of_two_above(std::max(0.75 * fitting, 16 / survey.density), 64, 1024);
  const bool repack = survey.pattern.rows <= 1024 && survey.pattern.columns > survey.pattern.rows;
  return {{"panels", {{"height", height}, {"panel", panel}}},
          {{"vectors", vectors},
           {"repack", repack ? 1 : 0},
           {"shared", !repack && survey.shares_packing() ? 1 : 0},
           {"block", repack ? 1024 : 512}},
          {},
          panel_reason(survey, height, panel)};
}

/// With 16 registers, rows that share loads have too few sums each to hide the latency of a
/// multiply-add. That loses more than sharing gains, unless the matrix is quite dense.
bool suits_long_tiles(const Survey& survey) {
  return survey.target.vector_registers <= 16 && survey.target.vector_bytes == 32 &&
         survey.job.widths.step % (8 * survey.lanes) == 0 && survey.density >= 0.018 &&
         survey.density < 0.25 && survey.pattern.columns * 128 <= survey.target.l2_bytes;
}

Plan long_tiles(const Survey& survey) {
  Plan plan = usual_plan(survey, 1, 8);
  const int64_t panel = survey.density >= 0.07 ? 128 : 256;
  plan.layout.parameters["panel"] = panel;
  plan.choices["repack"] = 0;
  plan.choices["block"] = 512;
  plan.reason = panel_reason(survey, 1, panel);
  return plan;
}

/// Whether each row's offsets into such panels take no more room than its entries.
bool fits_widest_panels(const Survey& survey) {
  return static_cast<double>(survey.pattern.columns) <=
             kWidestPanel * std::max(survey.rows.mean / 4, 1.0) &&
         survey.rows.mean >= 1;
}

/// As fast as CSR, and with one tile for all widths, far quicker to compile.
Plan widest_panels(const Survey& survey) {
  return {{"panels", {{"height", 1}, {"panel", kWidestPanel}}},
          {{"vectors", survey.fits_one_vector() ? 1 : 128 / survey.target.vector_bytes},
           {"shared", survey.shares_packing() ? 1 : 0},
           {"block", 128}},
          {},
          concat("At a density of ", rounded(100 * survey.density),
                 "% no narrow panel would be reused, "
                 "but the dense operand must be packed to be transposed.")};
}

/// Other reducers pay more for merging the panels. A step also reads and writes rows that are not
/// in cache, which the rows of CSR overlap with their sums, and panels do not.
double least_density(Work work) {
  return work == Work::kProduct ? 0 : work == Work::kFold ? 0.05 : 0.25;
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) {
  if (!survey.inspects() || survey.density < least_density(survey.job.work)) return {};
  if (survey.reuses_panels())
    return suits_long_tiles(survey) ? long_tiles(survey) : usual_plan(survey, usual_height(survey));
  if (survey.job.transposed && fits_widest_panels(survey)) return widest_panels(survey);
  return {};
}

std::vector<Plan> rivals(const Survey& survey, const Plan& /*first*/) {
  if (!survey.inspects() || survey.job.widths.is_vector() || survey.density < 0.002) return {};
  std::vector<Plan> usual;
  for (const int64_t height : {usual_height(survey), int64_t{4}, int64_t{2}, int64_t{1}}) {
    // Higher groups have more masks, whose runs would be mostly empty.
    if (height == 1 || survey.density >= 0.01 * static_cast<double>(height))
      usual.push_back(usual_plan(survey, height));
  }
  std::vector<Plan> plans = usual;
  for (const Plan& plan : usual) {
    const int64_t panel = plan.layout.parameters.at("panel");
    const int64_t vectors = plan.choices.at("vectors");
    plans.insert(
        plans.end(),
        {with(plan, "panel", 2 * panel), with(plan, "block", plan.choices.at("block") / 2),
         usual_plan(survey, plan.layout.parameters.at("height"), (vectors + 1) / 2),
         with(plan, "panel", panel / 2), with(plan, "repack", 1 - plan.choices.at("repack"))});
  }
  return plans;
}

}  // namespace tulle::topi::formats::panel_format
