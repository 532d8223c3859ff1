// When a GPU multiplies tiles. docs/internals/gpu-kernels.md gives the rules.
#include "formats/bsr/bsr.h"
#include "formats/csr/kernel_shape.h"
#include "formats/tiles/tiles.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::tile_format {
namespace {

// A tile takes 48 bytes beside its values, and CSR 4 for each value.
constexpr double kLeastFill = 0.06;
constexpr double kLeastUnpackedFill = 0.5;
constexpr double kFewestEntries = 1024;
constexpr int64_t kMostColumns = 64;
// More warps times columns would not merge their sums within the registers.
constexpr int64_t kMostMerged = 256;

std::optional<Plan> plan_if_filled(const Survey& survey, double share) {
  const sparse::Pattern& pattern = survey.pattern;
  if (!survey.suits_dense_multipliers() ||
      !suits_tensor_cores(survey.job.matrix_type, survey.target) ||
      survey.entries < kFewestEntries || !fills_blocks(pattern, kSide, kSide, share) ||
      !has_rising_rows(pattern))
    return {};
  const bool packed = !fills_blocks(pattern, kSide, kSide, kLeastUnpackedFill);
  const Widths& widths = survey.job.widths;
  const int64_t columns = power_of_two_above(widths.most, 8, kMostColumns);
  // Warps take turns at the tiles of 16 rows, until there are enough of them.
  const int64_t warps = (pattern.rows / kSide + 1) * ((widths.least - 1) / columns + 1);
  const int64_t most_tiles = std::min(survey.rows.longest * kSide, pattern.columns / kSide);
  const int64_t ways =
      power_of_two_above(std::min(kThreadsToFill / Target::kWarpSize / warps, most_tiles / 2), 1,
                         std::min(kMaxWideWays, kMostMerged / columns));
  return Plan{{"tiles", {{"packed", packed}}},
              {{"columns", columns}, {"ways", ways}},
              widths,
              concat("Tensor cores multiply tiles of 16 by 16, which are ",
                     packed ? "expanded from a bitmap and their entries." : "stored whole.")};
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) { return plan_if_filled(survey, kLeastFill); }

std::vector<Plan> rivals(const Survey& survey, const Plan& /*first*/) {
  const std::optional<Plan> plan = plan_if_filled(survey, kLeastFill / 2);
  if (!plan) return {};
  std::vector found{*plan, with(*plan, "packed", 1 - plan->layout.parameters.at("packed"))};
  if (const int64_t ways = plan->choices.at("ways"); ways > 1)
    found.push_back(with(*plan, "ways", ways / 2));
  return found;
}

}  // namespace tulle::topi::formats::tile_format
