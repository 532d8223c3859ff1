#include "ops/step_schedules.h"

#include <algorithm>

#include "schedule/cpu/schedules.h"
#include "schedule/cuda/schedules.h"
#include "schedule/cuda/threads.h"

namespace tulle::topi {
namespace {

constexpr int64_t kMostVectors = 4;
// The multiply-adds of whole vectors that make a task worth handing to another thread.
constexpr int64_t kTaskWork = 2048;

/// Each task runs all samples past a few panels, with a tile of sums in registers.
void tile_panels(Stage result, Stage sums, const Target& target) {
  const std::vector<Axis> axes = result.op().axes();
  const int64_t lanes = target.vector_lanes(result.op().outputs()[0].dtype());
  const int64_t vectors = std::max<int64_t>(kPanelWidth / lanes, 1);
  const int64_t fitting = std::max<int64_t>(target.vector_registers * 3 / 4 / vectors, 1);
  const int64_t samples = std::max<int64_t>(typical_length(axes[1]), 1);
  const int64_t height = std::min({samples, fitting, samples > 16 ? int64_t{6} : int64_t{4}});
  const int64_t panels = std::min(fitting / height, kMostVectors);
  const int64_t work =
      std::max<int64_t>(typical_length(sums.op().reduce_axes()[0]) * samples * panels * vectors, 1);

  const auto [group, columns] = result.split(axes[2], panels * kPanelWidth, Tail::kGuard);
  const auto [panel, j] = result.split(columns, kPanelWidth, Tail::kMask);
  const auto [task, turn] = result.split(group, kTaskWork / work + 1, Tail::kGuard);
  const auto [tile, n] = result.split(axes[1], height, Tail::kPeel);
  result.reorder({task, turn, tile, n, panel, j}).parallel(task).vectorize(j);

  const std::vector<Axis> own = sums.op().axes();
  sums.compute_at(result, tile);
  const auto [part, lane] = sums.split(own[2], kPanelWidth, Tail::kMask);
  sums.reorder({sums.op().reduce_axes()[0], own[1], part, lane});
  sums.unroll(own[1]).unroll(part).vectorize(lane);
}

}  // namespace

SharedNest dense_step(const Tensor& sums) {
  const auto place = [=](const Placing& placing) {
    Stage result = placing.result();
    Stage inner = placing.schedule[sums];
    if (!placing.target.is_cuda()) return tile_panels(result, inner, placing.target);
    inner.compute_at(result, cuda::one_thread_each(result, result.op().axes()));
  };
  return make_nest({sums}, place, true);
}

SharedNest sums_along_stored_rows() {
  return make_nest({}, [](const Placing& placing) {
    const FusedGroup& group = placing.group;
    const auto alone = [&](const FusedStage& stage) {
      (placing.target.is_cuda() ? cuda::schedule_dense : cpu::schedule_dense)(
          placing.schedule, {stage.tensor, {}, stage}, placing.target);
    };
    alone({group.product, 1, 2, {0, 1}});
    if (group.result != group.product) alone(group.stage);
  });
}

}  // namespace tulle::topi
