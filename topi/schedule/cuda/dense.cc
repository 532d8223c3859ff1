#include <algorithm>

#include "schedule/cuda/dense_rows.h"
#include "schedule/cuda/schedules.h"
#include "schedule/cuda/threads.h"

namespace tulle::topi::cuda {
namespace {

// A square goes through shared memory, so that warps both read and write along rows.
constexpr int kSide = Target::kWarpSize;
constexpr int kWarps = 8;
constexpr size_t kMostSquares = 4;
// With fewer elements, or more work for each, wide accesses would only take threads away.
constexpr double kLeastVectorPoints = 1 << 14;
constexpr int64_t kMostVectorCost = 128;
constexpr int64_t kMostLanes = 4;

void along_rows(Stage& stage, const Axis& row, const Axis& column) {
  const auto [step, warp] = stage.split(row, kWarps, Tail::kGuard);
  stage.unroll(step).bind(warp, LoopKind::kThreadY).bind(column, LoopKind::kThreadX);
}

/// A block computes a square with its warps along one axis, and stores it along the other.
void schedule_squares(Schedule& schedule, const FusedStage& fused) {
  Stage square = schedule[schedule.cache_write(fused.tensor, "shared")[0]];
  Stage stage = schedule[fused.tensor];
  std::vector<Axis> order = stage.op().axes();
  const auto [rows, row] = stage.split(order[fused.transposed_axis], kSide, Tail::kGuard);
  const auto [columns, column] = stage.split(order[fused.lane_axis], kSide, Tail::kGuard);
  order[fused.transposed_axis] = rows;
  order[fused.lane_axis] = columns;
  const std::vector<Axis> squares = order;
  order.insert(order.end(), {row, column});
  const Axis block = stage.reorder(order).fuse(squares);
  stage.bind(block, LoopKind::kBlockX);
  along_rows(stage, row, column);
  square.compute_at(stage, block);
  along_rows(square, square.op().axes()[fused.lane_axis],
             square.op().axes()[fused.transposed_axis]);
}

void schedule_elementwise(Schedule& schedule, const FusedStage& fused, const Target& target) {
  Stage stage = schedule[fused.tensor];
  std::vector<Axis> loops = stage.op().axes();
  const auto is_long = [&](int axis) { return axis >= 0 && typical_length(loops[axis]) >= kSide; };
  if (is_long(fused.lane_axis) && is_long(fused.transposed_axis) &&
      stage.op().body().size() <= kMostSquares) {
    return schedule_squares(schedule, fused);
  }
  const int64_t lanes = std::min<int64_t>(target.vector_lanes(fused.tensor.dtype()), kMostLanes);
  if (fused.lane_axis < 0 || fused.transposed_axis >= 0 || fused.cost > kMostVectorCost ||
      typical_points(loops) < kLeastVectorPoints ||
      (!is_long(fused.lane_axis) && typical_length(loops[fused.lane_axis]) % lanes != 0)) {
    one_thread_each(stage, loops);
    return;
  }
  const auto [vector, lane] = stage.split(loops[fused.lane_axis], lanes, Tail::kPeel);
  loops[fused.lane_axis] = vector;
  std::vector<Axis> order = loops;
  order.push_back(lane);
  stage.reorder(order).vectorize(lane);
  one_thread_each(stage, loops);
}

}  // namespace

void schedule_dense(Schedule& schedule, const FusedGroup& group, const Target& target) {
  Stage stage = schedule[group.result];
  // A step of a scan checks its indices as it goes, which rules out barriers.
  if (group.is_in_scan) {
    one_thread_each(stage, stage.op().axes());
    return;
  }
  if (group.members.empty() && stage.op().reduce_axes().empty())
    return schedule_elementwise(schedule, group.stage, target);
  for (const FusedStage& member : schedule_rows(schedule, group))
    schedule_dense(schedule, {member.tensor, {}, member}, target);
}

void read_transposed(Schedule& schedule, const Tensor& matrix,
                     const std::vector<Operation>& readers) {
  const Tensor copy = schedule.cache_read(matrix, "global", readers, {1, 0});
  Stage square = schedule[schedule.cache_read(matrix, "shared", {copy.op()})];
  Stage stage = schedule[copy];
  const auto [rows, row] = stage.split(copy.op().axes()[0], kSide, Tail::kGuard);
  const auto [columns, column] = stage.split(copy.op().axes()[1], kSide, Tail::kGuard);
  stage.reorder({rows, columns, row, column})
      .bind(rows, LoopKind::kBlockX)
      .bind(columns, LoopKind::kBlockY);
  along_rows(stage, row, column);
  square.compute_at(stage, columns);
  along_rows(square, square.op().axes()[0], square.op().axes()[1]);
}

}  // namespace tulle::topi::cuda
