#include "formats/csr/kernel_shape.h"

#include <algorithm>

#include "schedule/choices.h"
#include "schedule/powers_of_two.h"

namespace tulle::topi::formats {

int64_t wide_ways(int64_t rows, int64_t mean_row_length, int64_t vectors) {
  const int64_t to_fill = kThreadsToFill / std::max<int64_t>(rows, 1) / vectors;
  return power_of_two_above(std::min(to_fill, mean_row_length / 16), 1, kMaxWideWays);
}

KernelShape choose_shape(const Folding& folding, const Rows& matrix, int vector_lanes,
                         const Choices& choices) {
  const int64_t width = constant_value(folding.width()).value_or(128);
  const int64_t mean = matrix.mean_length().value_or(16);
  const int64_t rows = constant_value(matrix.arrays.block_rows()).value_or(kThreadsToFill);
  const int64_t depth = constant_value(folding.depth()).value_or(kThreadsToFill);
  const int64_t vectors = std::max<int64_t>((width + vector_lanes - 1) / vector_lanes, 1);
  constexpr int64_t kMost = 1 << 20;
  struct {
    std::optional<int64_t> columns, lanes, ways, rows, unroll, segment, stage;
  } chosen;
  read_choices(choices, {{"columns", chosen.columns, 0, kMost},
                         {"lanes", chosen.lanes, 1, kMost},
                         {"ways", chosen.ways, 1, kMost},
                         {"rows", chosen.rows, 1, kMost},
                         {"unroll", chosen.unroll, 1, kMost},
                         {"segment", chosen.segment, 0, kMost},
                         {"stage", chosen.stage, 0, kMost}});

  KernelShape shape;
  shape.columns = chosen.columns.value_or(width <= kMaxNarrowWidth ? kMaxNarrowWidth : 0);
  if (folding.is_vector()) shape.columns = 1;
  if (shape.is_narrow()) {
    shape.ways = chosen.ways.value_or(power_of_two_above(mean / 2, 2, Target::kWarpSize));
    shape.unroll = chosen.unroll.value_or(matrix.arrays.block_width() > 4 ? 1 : 4);
  } else {
    shape.lanes =
        std::min(chosen.lanes.value_or(Target::kWarpSize), power_of_two_above(vectors, 1, 1024));
    shape.ways =
        chosen.ways.value_or(matrix.arrays.is_blocked() ? 1 : wide_ways(rows, mean, vectors));
    shape.unroll = chosen.unroll.value_or(matrix.arrays.is_blocked() ? 1 : 4);
  }
  const int64_t least_rows =
      folding.result_transposed && !shape.is_narrow() ? 8 / std::min<int64_t>(shape.ways, 2) : 1;
  shape.rows = chosen.rows.value_or(std::max(kThreads / shape.lanes / shape.ways, least_rows));
  // A row is no longer than the matrix is wide, duplicates apart.
  const int64_t segment = std::max<int64_t>(64 * shape.ways, 128);
  const bool cuts = matrix.segmented || (depth > 32 * mean && depth > 4 * segment);
  shape.segment = matrix.arrays.is_blocked() ? 0 : chosen.segment.value_or(cuts ? segment : 0);
  shape.stage = chosen.stage.value_or(0);
  return shape;
}

}  // namespace tulle::topi::formats
