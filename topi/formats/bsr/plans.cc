// A block of n entries is found through each of them, so the mean of 1/n over a sample of entries
// estimates the blocks per entry (Ahrens, Xu and Schiefer, IPDPS 2018).
#include "formats/csr/plans.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "formats/bsr/bsr.h"
#include "formats/csr/kernel_shape.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats {
namespace {

constexpr double kLeastFill = 0.5;
constexpr int64_t kSamples = 256;
// With fewer, a block saves too few coordinates. Even a diagonal half fills blocks of 2 by 2.
constexpr double kLeastEntriesPerBlock = 3;
// How much fuller a smaller block must be to replace a larger one.
constexpr double kFuller = 1.25;
constexpr std::array<std::array<int64_t, 2>, 9> kUsualShapes{
    {{16, 16}, {8, 8}, {6, 6}, {4, 4}, {16, 1}, {3, 3}, {8, 1}, {2, 2}, {4, 1}}};

struct Entry {
  int64_t row;
  int64_t column;
};

std::vector<Entry> sample_entries(const sparse::Pattern& pattern) {
  // Steps of the golden ratio fall in with no period of the pattern.
  constexpr double kStep = 0.6180339887498949;
  const int64_t entries = pattern.entries();
  std::vector<Entry> sample(std::min(entries, kSamples));
  pattern.visit([&](const auto* indptr, const auto* indices) {
    int64_t count = 0;
    for (Entry& entry : sample) {
      const double share = std::fmod(static_cast<double>(count) * kStep, 1);
      const int64_t position =
          entries <= kSamples ? count : static_cast<int64_t>(share * static_cast<double>(entries));
      entry = {std::upper_bound(indptr, indptr + pattern.rows, position) - indptr - 1,
               indices[position]};
      ++count;
    }
  });
  return sample;
}

int64_t entries_in_block(const sparse::Pattern& pattern, const Entry& entry, int64_t height,
                         int64_t width) {
  const int64_t top = entry.row - entry.row % height;
  const int64_t left = entry.column - entry.column % width;
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    int64_t count = 0;
    for (int64_t row = top; row < std::min(top + height, pattern.rows); ++row) {
      const auto* end = indices + indptr[row + 1];
      const auto* at = std::lower_bound(indices + indptr[row], end, left);
      for (; at != end && *at - left < width; ++at) ++count;
    }
    return count;
  });
}

/// Gives 0 as soon as the fill is certain to be under `least`.
double fill_of(const sparse::Pattern& pattern, const std::vector<Entry>& sample, int64_t height,
               int64_t width, double least) {
  constexpr double kRounding = 1e-9;
  const double full_blocks =
      static_cast<double>(sample.size()) / static_cast<double>(height * width);
  double blocks = 0;
  for (const Entry& entry : sample) {
    blocks += 1 / static_cast<double>(entries_in_block(pattern, entry, height, width));
    if (blocks * (least - kRounding) > full_blocks) return 0;
  }
  return sample.empty() ? 0 : full_blocks / blocks;
}

/// Blocks of one shape, and the share of their slots that a pattern's entries would take.
struct BlockFill {
  int64_t height = 1;
  int64_t width = 1;
  double fill = 0;
};

/// The largest of the usual block shapes that is full enough, unless a smaller one is much fuller.
/// If none is, 1 by 1 with a fill of 0. The fill is that of a sample which depends on the pattern
/// alone, so the time hardly grows with the matrix.
BlockFill largest_filled_block(const sparse::Pattern& pattern) {
  const std::vector<Entry> sample = sample_entries(pattern);
  BlockFill best;
  for (const auto& [height, width] : kUsualShapes) {
    const double least = std::max({kLeastFill, kFuller * best.fill,
                                   kLeastEntriesPerBlock / static_cast<double>(height * width)});
    if (least > 1) continue;
    const double fill = fill_of(pattern, sample, height, width, least);
    if (fill > 0) best = {height, width, fill};
  }
  return best;
}

/// Whole blocks need few coordinates and no gather. With holes, they would need a mask as well.
std::optional<Plan> whole_blocks_for_a_vector(const Survey& survey) {
  constexpr std::array<std::array<int64_t, 2>, 5> kShapes{{{8, 1}, {4, 4}, {1, 8}, {4, 1}, {1, 4}}};
  const Job& job = survey.job;
  if (!survey.inspects() || !job.widths.is_vector() || job.work != Work::kProduct || job.extended ||
      !job.matrix_type.is_float() || job.dense_type != sum_type(job.matrix_type, job.dense_type))
    return {};
  // Short rows do not pay for merging their sums, few leave threads idle, and the bands of a very
  // sparse matrix need no coordinates at all.
  if (survey.rows.mean < 16 || survey.pattern.rows < 64 || survey.density < 0.01) return {};
  const std::vector<Entry> sample = sample_entries(survey.pattern);
  for (const auto& [height, width] : kShapes) {
    if (survey.pattern.rows % height != 0 || survey.pattern.columns % width != 0 ||
        fill_of(survey.pattern, sample, height, width, 1) == 0)
      continue;
    return Plan{{"bsr", {{"height", height}, {"width", width}}},
                {},
                job.widths,
                concat("The entries form whole blocks of ", height, " by ", width,
                       ", which meet the vector without a gather.")};
  }
  return {};
}

}  // namespace

bool fills_blocks(const sparse::Pattern& pattern, int64_t height, int64_t width, double share) {
  return fill_of(pattern, sample_entries(pattern), height, width, share) > 0;
}

std::optional<Plan> plan_of_blocks(const Survey& survey) {
  if (!survey.target.is_cuda()) return whole_blocks_for_a_vector(survey);
  if (!survey.prepare) return {};
  const auto [height, width, fill] = largest_filled_block(survey.pattern);
  if (fill == 0) return {};
  const double blocks_per_row = survey.rows.mean / fill / static_cast<double>(width);
  Plan plan = gpu_rows::is_narrow(survey) ? gpu_rows::lanes_per_row(survey, blocks_per_row)
                                          : gpu_rows::column_tiles(survey, 1, false);
  // A taller block would be dealt to several threads anyway.
  plan.layout = {"bsr", {{"height", std::min(height, kMaxRowsPerThread)}, {"width", width}}};
  plan.reason = concat("Blocks of ", height, " by ", width, " are about ", std::lround(100 * fill),
                       "% full. ", plan.reason);
  return plan;
}

}  // namespace tulle::topi::formats
