#include "schedule/cuda/kernel_shape.h"

#include <algorithm>

#include "schedule/choices.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::cuda {

int64_t wide_ways(int64_t rows, int64_t mean_row_length, int64_t vectors) {
  const int64_t to_fill = kThreadsToFill / std::max<int64_t>(rows, 1) / vectors;
  return power_of_two_above(std::min(to_fill, mean_row_length / 16), 1, kMaxWideWays);
}

KernelShape choose_shape(const Product& product, int vector_lanes, const Choices& choices) {
  const int64_t width = constant_value(product.width()).value_or(128);
  const int64_t mean = product.mean_row_length().value_or(16);
  const int64_t rows = constant_value(product.matrix.block_rows()).value_or(kThreadsToFill);
  const int64_t depth = constant_value(product.depth()).value_or(kThreadsToFill);
  const int64_t vectors = std::max<int64_t>((width + vector_lanes - 1) / vector_lanes, 1);
  const auto chosen = [&](const char* name, int64_t fallback, int64_t least = 1) {
    return choice(choices, name, fallback, least, 1 << 20);
  };
  for (const auto& [name, value] : choices) {
    const std::vector<std::string> valid{"columns", "lanes",   "ways", "rows",
                                         "unroll",  "segment", "stage"};
    if (std::count(valid.begin(), valid.end(), name) == 0)
      throw ScheduleError("there is no schedule parameter ", name);
  }

  KernelShape shape;
  shape.columns = chosen("columns", width <= kMaxNarrowWidth ? kMaxNarrowWidth : 0, 0);
  if (product.is_vector()) shape.columns = 1;
  if (shape.is_narrow()) {
    shape.ways = chosen("ways", power_of_two_above(mean / 2, 2, Target::kWarpSize));
    shape.unroll = chosen("unroll", product.matrix.block_width() > 4 ? 1 : 4);
  } else {
    shape.lanes =
        std::min(chosen("lanes", Target::kWarpSize), power_of_two_above(vectors, 1, 1024));
    shape.ways = chosen("ways", product.matrix.is_blocked() ? 1 : wide_ways(rows, mean, vectors));
    shape.unroll = chosen("unroll", product.matrix.is_blocked() ? 1 : 4);
  }
  const int64_t least_rows =
      product.result_transposed && !shape.is_narrow() ? 8 / std::min<int64_t>(shape.ways, 2) : 1;
  shape.rows = chosen("rows", std::max(kThreads / shape.lanes / shape.ways, least_rows));
  // A row is no longer than the matrix is wide, duplicates apart.
  const int64_t segment = std::max<int64_t>(64 * shape.ways, 128);
  const bool cuts = product.segmented || (depth > 32 * mean && depth > 4 * segment);
  shape.segment = product.matrix.is_blocked() ? 0 : chosen("segment", cuts ? segment : 0, 0);
  shape.stage = chosen("stage", 0, 0);
  return shape;
}

}  // namespace tulle::topi::cuda
