#include "planner.h"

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

Plan choose_plan(const sparse::Pattern& pattern, const Job& job, const Target& target,
                 bool prepare) {
  return plans(pattern, job, target, prepare, 1).front();
}

std::vector<Plan> candidate_plans(const sparse::Pattern& pattern, const Job& job,
                                  const Target& target, bool prepare) {
  return plans(pattern, job, target, prepare, SIZE_MAX);
}

}  // namespace tulle::topi
