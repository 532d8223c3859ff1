// The loop nest of dense matrix products. Each task packs one panel of the right operand, as wide
// as a register tile, and runs a block of rows past it.
#include "schedule/contraction.h"

#include <algorithm>

namespace tulle::topi::cpu {
namespace {

// Enough rows to pay for packing the panel again.
constexpr int64_t kTilesPerBlock = 64;

/// Copies an operand a vector at a time. Returns its outermost loop within one matrix.
Axis pack(Stage stage, const ContractionOperand& operand, int64_t lanes) {
  const std::vector<Axis> axes = stage.op().axes();
  const Axis& row = axes[axes.size() - 2];
  if (!operand.is_transposed) {
    stage.vectorize(axes.back());
    return row;
  }
  // Squares are transposed in registers, along the source's rows for the prefetcher.
  const auto [along, line] = stage.split(row, lanes, Tail::kPeel);
  const auto [across, lane] = stage.split(axes.back(), lanes, Tail::kPeel);
  stage.reorder({across, along, line, lane}).unroll(line).vectorize(lane);
  return across;
}

}  // namespace

void schedule_contraction(Schedule& schedule, Stage result, Stage sums,
                          const ContractionOperands& operands, const Target& target) {
  std::vector<Axis> tasks = result.op().axes();
  const Axis columns = tasks.back();
  const Axis rows = tasks[tasks.size() - 2];
  tasks.resize(tasks.size() - 2);

  // Three quarters of the registers hold sums. Eight rows are as many as have address registers.
  const int64_t lanes = target.vector_lanes(operands.left.tensor.dtype());
  const int64_t registers = target.vector_registers * 3 / 4;
  const int64_t row_count = std::max<int64_t>(typical_length(rows), 1);
  const int64_t row_vectors = std::max<int64_t>((typical_length(columns) + lanes - 1) / lanes, 1);
  const int64_t vectors =
      std::min({row_vectors, registers / std::min<int64_t>(row_count, 6), int64_t{4}});
  const int64_t height = std::min({row_count, registers / vectors, int64_t{8}});

  const auto [panel, j] = result.split(columns, vectors * lanes, Tail::kMask);
  const auto [all_tiles, i] = result.split(rows, height, Tail::kPeel);
  const auto [block, tile] = result.split(all_tiles, kTilesPerBlock, Tail::kGuard);
  result.reorder({block, panel, tile, i, j}).vectorize(j);
  tasks.insert(tasks.end(), {block, panel});
  const Axis task = result.fuse(tasks);
  result.parallel(task);

  const std::vector<Axis> own = sums.op().axes();
  const Axis& row = own[own.size() - 2];
  sums.compute_at(result, tile);
  sums.reorder({sums.op().reduce_axes()[0], row, own.back()}).unroll(row).vectorize(own.back());

  Stage right = schedule[operands.right.tensor];
  if (operands.right.is_copy && !operands.right.is_transposed && row_count <= height) {
    right.compute_inline();
  } else {
    pack(right.compute_at(result, task), operands.right, lanes);
  }
  Stage left = schedule[operands.left.tensor];
  if (row_vectors <= vectors || (operands.left.is_copy && !operands.left.is_transposed)) {
    left.compute_inline();
  } else {
    std::vector<Axis> outer(left.op().axes().begin(), left.op().axes().end() - 2);
    outer.push_back(pack(left, operands.left, lanes));
    left.parallel(left.fuse(outer));
  }
}

}  // namespace tulle::topi::cpu
