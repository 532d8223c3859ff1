// When the planner chooses the format "panels", and with which parameters.
#include "formats/bsr/bsr.h"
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

/// The vectors of a tile: as many as the registers hold, unless fewer leave less padding.
int64_t usual_vectors(const Survey& survey, int64_t height) {
  const Widths& widths = survey.job.widths;
  int64_t most = std::min<int64_t>(256 / survey.target.vector_bytes,
                                   (survey.target.vector_registers - 2) / (height + 1));
  // A long tile reads the matrix less often, but leaves room for a short panel only, whose runs
  // must still be worth their start. For a width that is not known, it also pads more.
  if (height == 1 && survey.target.vector_registers <= 16) {
    const bool is_known = widths.most != INT64_MAX || widths.step % (8 * survey.lanes) == 0;
    most = is_known && survey.density >= 0.07 ? 8 : 4;
  }
  if (widths.most == INT64_MAX) return power_of_two_above(static_cast<double>(most + 1) / 2, 1, 16);
  const int64_t needed = (widths.most + survey.lanes - 1) / survey.lanes;
  const int64_t tiles = (needed + most - 1) / most;
  return (needed + tiles - 1) / tiles;
}

/// Rows share a dense load only where they share a column.
int64_t usual_height(const Survey& survey) {
  if (survey.fits_one_vector()) return 1;  // One sum a row would wait for each multiply-add.
  if (survey.target.vector_registers >= 32)
    return survey.density >= 0.12 ? 4 : survey.density >= 0.07 ? 2 : 1;
  // With 16 registers, rows that share loads have too few sums each, and the loops over their three
  // masks cannot all be put in the order of their lengths.
  return survey.density >= 0.28 && usual_vectors(survey, 1) == 4 ? 2 : 1;
}

/// Enough groups to find many of each length, but enough windows to share among threads, unless
/// tiles do that.
int64_t usual_window(const Survey& survey, int64_t height) {
  const int64_t windows = survey.job.widths.least > 64 ? 6 : 12;
  return power_of_two_above(survey.pattern.rows / (height * windows), 16, 128 / height);
}

Plan usual_plan(const Survey& survey, int64_t height, int64_t vectors = 0) {
  if (vectors == 0) vectors = usual_vectors(survey, height);
  const int64_t row_bytes = vectors * survey.target.vector_bytes;
  // A panel fits the first cache, unless its runs would then be too short. Long runs afford to
  // leave half of that cache to the sums and the matrix.
  const double fitting =
      static_cast<double>(survey.target.l1_bytes) / static_cast<double>(row_bytes);
  const double share = height == 1 && survey.density * fitting >= 50 && vectors >= 4 ? 0.5 : 0.75;
  const double least = (vectors > 4 ? 8 : 16) / survey.density;
  const int64_t panel = power_of_two_above(std::max(share * fitting, least), 64, 1024);
  const bool repack = survey.pattern.rows <= 1024 && survey.pattern.columns > survey.pattern.rows;
  // Under a single panel, each sum is used once, and may as well stay in the first cache.
  const int64_t block = repack ? 1024 : survey.pattern.columns <= panel ? 128 : 512;
  return {
      {"panels", {{"height", height}, {"panel", panel}, {"window", usual_window(survey, height)}}},
      {{"vectors", vectors},
       {"repack", repack ? 1 : 0},
       {"shared", !repack && survey.shares_packing() ? 1 : 0},
       {"block", block}},
      // Such tiles serve only this class of widths, and then need no masks.
      vectors == 8 && survey.job.widths.step > 1 ? survey.job.widths : Widths(),
      panel_reason(survey, height, panel)};
}

/// Where adjacent rows have most of their columns in common, as after pruning in blocks.
std::optional<Plan> plan_for_blocks(const Survey& survey) {
  const bool has_four = fills_blocks(survey.pattern, 4, 1, 0.75);
  if (!has_four && !fills_blocks(survey.pattern, 2, 1, 0.85)) return {};
  const int64_t height = has_four ? 4 : 2;
  Plan plan = usual_plan(survey, height);
  if (has_four && fills_blocks(survey.pattern, 4, 1, 0.95)) plan.layout.parameters["blocks"] = 1;
  plan.reason = concat("The entries form blocks of ", height, " rows. ", plan.reason);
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

/// At about 1%, as in a matrix of word counts, rows of CSR are as fast without an inspection,
/// unless their tiles have tails or the operand is far beyond the second cache.
bool prefetching_keeps_up(const Survey& survey) {
  const Job& job = survey.job;
  const int64_t bytes = survey.pattern.columns * job.widths.least * job.dense_type.bytes();
  return !job.transposed && survey.density < 0.0125 && survey.kernel_widths().least > 1 &&
         bytes > survey.target.l2_bytes && bytes <= 16 * survey.target.l2_bytes;
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) {
  if (!survey.inspects() || survey.density < least_density(survey.job.work)) return {};
  if (prefetching_keeps_up(survey)) return {};
  if (survey.reuses_panels())
    return plan_for_blocks(survey).value_or(usual_plan(survey, usual_height(survey)));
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
    plans.insert(plans.end(),
                 {with(plan, "panel", 2 * panel), with(plan, "block", plan.choices.at("block") / 2),
                  usual_plan(survey, plan.layout.parameters.at("height"), (vectors + 1) / 2),
                  with(plan, "panel", panel / 2),
                  with(plan, "window", 2 * plan.layout.parameters.at("window")),
                  with(plan, "repack", 1 - plan.choices.at("repack"))});
  }
  return plans;
}

}  // namespace tulle::topi::formats::panel_format
