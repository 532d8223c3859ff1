// Which kernel a GPU gets for rows of CSR. docs/internals/gpu-kernels.md gives the rules.
#include <algorithm>
#include <cmath>

#include "formats/csr/kernel_shape.h"
#include "formats/csr/plans.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::gpu_rows {
namespace {

// X·Wᵀ for up to this many rows of X reads X where it lies, a tile of its rows at a time.
constexpr int64_t kMaxSmallBatch = 16;
constexpr int64_t kBatchTile = 8;
constexpr int64_t kLeastStagedWidth = 32;
// A batch costs the same however few of its entries there are, or a group of lanes uses.
constexpr double kLeastStagedLength = 32;

int64_t nearest_power_of_two(double value, int64_t most) {
  return power_of_two_above(static_cast<int64_t>(std::ceil(value / std::sqrt(2.0))), 1, most);
}

double in_tenths(double value) { return std::round(value * 10) / 10; }

/// Lanes that stage together cannot set a last, partial vector apart, and would load none whole.
bool is_staged(const Survey& survey) {
  const Widths& widths = survey.job.widths;
  const int64_t step = widths.least == widths.most ? widths.least : widths.step;
  return survey.rows.mean >= kLeastStagedLength && widths.least >= kLeastStagedWidth &&
         step % survey.lanes == 0;
}

/// A transposed result needs several rows in a block, and 1,024 threads get too few registers.
int64_t most_wide_ways(const Survey& survey) {
  return survey.job.transposed ? kMaxWideWays / 2 : kMaxWideWays;
}

/// The vectors across the result, for the widest operand but no more than a warp holds.
int64_t lanes(const Survey& survey) {
  return power_of_two_above((survey.job.widths.most - 1) / survey.lanes + 1, 1, Target::kWarpSize);
}

int64_t least_vectors(const Survey& survey) {
  return std::min((survey.job.widths.least - 1) / survey.lanes + 1, kThreadsToFill);
}

Plan by_rows(const Survey& survey, bool narrow) {
  const int64_t ways = std::min(
      wide_ways(survey.pattern.rows, static_cast<int64_t>(survey.rows.mean), least_vectors(survey)),
      most_wide_ways(survey));
  Plan plan = narrow ? lanes_per_row(survey, survey.rows.mean)
                     : column_tiles(survey, ways, ways == 1 && is_staged(survey));
  plan.reason = concat("Rows have ", in_tenths(survey.rows.mean), " entries on average, with a ",
                       "deviation of ", in_tenths(survey.rows.deviation), ". ", plan.reason);
  return plan;
}

Plan segmented(const Survey& survey, const std::string& cause) {
  Plan plan = plain(survey);
  plan.layout = {"segments", {}};
  plan.choices["segment"] = kSegment;
  plan.reason += concat(" ", cause, ": the longest, of ", survey.rows.longest,
                        " entries, is summed in segments of ", kSegment, ".");
  return plan;
}

}  // namespace

bool is_narrow(const Survey& survey) {
  return survey.job.widths.most <= (survey.job.transposed ? kMaxSmallBatch : kMaxNarrowWidth);
}

bool has_giant_row(const Survey& survey) {
  return static_cast<double>(survey.rows.longest) > std::max(1024.0, 32 * survey.rows.mean);
}

int64_t thread_blocks(const Survey& survey) {
  const int64_t threads =
      plain(survey).choices.at("ways") * (is_narrow(survey) ? 1 : least_vectors(survey));
  return std::min(survey.pattern.rows, kThreadsToFill) * threads / kThreads;
}

Plan lanes_per_row(const Survey& survey, double positions_per_row) {
  const int64_t ways = nearest_power_of_two(positions_per_row, Target::kWarpSize);
  const int64_t columns = std::min(survey.job.widths.most, kBatchTile);
  return {{"csr", {}},
          {{"columns", columns}, {"ways", ways}, {"segment", 0}},
          survey.job.widths,
          ways == 1 ? "Each thread takes a row." : concat(ways, " lanes share each row.")};
}

Plan column_tiles(const Survey& survey, int64_t ways, bool staged) {
  return {
      {"csr", {}},
      {{"columns", 0}, {"lanes", lanes(survey)}, {"ways", ways}, {"stage", staged}, {"segment", 0}},
      survey.job.widths,
      concat(lanes(survey), " lanes lie across the columns",
             ways > 1 ? concat(", and ", ways, " such groups share each row") : "", ".",
             staged ? " Entries are staged in shared memory." : "")};
}

Plan plain(const Survey& survey) { return by_rows(survey, is_narrow(survey)); }

Plan shared(const Survey& survey, double mean) {
  if (is_narrow(survey)) return lanes_per_row(survey, std::max(mean, 2.0));
  return column_tiles(survey, nearest_power_of_two(std::max(mean / 8, 2.0), most_wide_ways(survey)),
                      false);
}

Plan vector(const Survey& survey) {
  Plan plan = shared(survey, survey.rows.mean);
  plan.reason = concat("The schedule 'vector' suits a mean row length of ",
                       in_tenths(survey.rows.mean), ". ", plan.reason);
  return plan;
}

std::optional<Plan> claim_segments(const Survey& survey) {
  const sparse::RowStatistics& rows = survey.rows;
  if (rows.longest <= 2 * kSegment) return {};
  if (has_giant_row(survey) || rows.deviation > rows.mean)
    return segmented(survey, "The rows are uneven");
  if (thread_blocks(survey) < kMultiprocessors)
    return segmented(survey, concat(survey.pattern.rows, " rows cannot occupy the GPU"));
  return {};
}

std::vector<Plan> rivals(const Survey& survey, const Plan& first) {
  std::vector<Plan> found{plain(survey)};
  if (survey.rows.longest > 2 * kSegment) found.push_back(segmented(survey, "Some rows are long"));
  if (first.layout.format == "tiles" || first.layout.format == "dense") return found;
  const int64_t ways = first.choices.at("ways");
  if (ways > 1) found.push_back(with(first, "ways", ways / 2));
  if (ways < (is_narrow(survey) ? Target::kWarpSize : most_wide_ways(survey)))
    found.push_back(with(first, "ways", ways * 2));
  if (first.layout.format == "bsr") return found;
  if (!is_narrow(survey)) found.push_back(with(first, "stage", 1 - first.choices.at("stage")));
  if (survey.job.transposed && survey.job.widths.most <= kMaxSmallBatch)
    found.push_back(by_rows(survey, false));
  if (const int64_t segment = first.choices.at("segment"); segment > 0) {
    found.push_back(with(first, "segment", segment / 2));
    found.push_back(with(first, "segment", segment * 2));
  }
  found.push_back(with(first, "unroll", 2));
  return found;
}

}  // namespace tulle::topi::formats::gpu_rows
