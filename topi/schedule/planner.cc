#include "planner.h"

#include <algorithm>

#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

std::vector<Plan> plans(const sparse::Pattern& pattern, const Job& job, const Target& target,
                        bool prepare, size_t count) {
  return target.is_cuda() ? cuda::plans(pattern, job, target, prepare, count)
                          : cpu::plans(pattern, job, target, prepare, count);
}

}  // namespace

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
    job.nest = Nest::kVector;
  } else if (options.schedule == "adaptive") {
    job.nest = Nest::kAdaptive;
  } else if (!options.schedule.empty()) {
    throw ValueError("matmul: schedule must be 'vector' or 'adaptive', but is '", options.schedule,
                     "'");
  }
  job.extended = options.extended && sum_type(job.matrix_type, job.dense_type).is_float();
  return job;
}

Bins count_bins(const sparse::Pattern& pattern, int64_t longest_short, int64_t longest_medium) {
  int64_t longer = 0;
  int64_t giant = 0;
  int64_t entries = 0;
  pattern.visit([&](const auto* indptr, const auto*) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      const int64_t length = indptr[row + 1] - indptr[row];
      if (length <= longest_short) continue;
      ++longer;
      giant += length > longest_medium ? 1 : 0;
      entries += std::min(length, longest_medium);
    }
  });
  return {{"binned", {{"short", longest_short}, {"medium", longest_medium}}},
          static_cast<double>(entries) / static_cast<double>(std::max<int64_t>(longer, 1)),
          concat("The schedule 'adaptive' bins the rows by length: ", pattern.rows - longer,
                 " short, ", longer - giant, " medium and ", giant, " giant.")};
}

Plan choose_plan(const sparse::Pattern& pattern, const Job& job, const Target& target,
                 bool prepare) {
  return plans(pattern, job, target, prepare, 1).front();
}

std::vector<Plan> candidate_plans(const sparse::Pattern& pattern, const Job& job,
                                  const Target& target, bool prepare) {
  return plans(pattern, job, target, prepare, SIZE_MAX);
}

}  // namespace tulle::topi
