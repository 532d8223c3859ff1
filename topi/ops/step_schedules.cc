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
constexpr int64_t kSparseRowsPerTask = 32;

void thread_for_each_sum(Stage result, Stage sums) {
  sums.compute_at(result, cuda::one_thread_each(result, result.op().axes()));
}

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

/// Each entry scales a few vectors of samples.
void vectors_of_samples(Stage result, Stage sums, const Target& target) {
  const std::vector<Axis> axes = result.op().axes();
  const int64_t lanes = target.vector_lanes(result.op().outputs()[0].dtype());
  const int64_t vectors =
      std::clamp<int64_t>((typical_length(axes[2]) + lanes - 1) / lanes, 1, kMostVectors);
  const auto [task, row] = result.split(axes[1], kSparseRowsPerTask, Tail::kGuard);
  const auto [tile, n] = result.split(axes[2], vectors * lanes, Tail::kMask);
  result.reorder({task, tile, row, n}).parallel(task).vectorize(n);
  const Axis samples = sums.op().axes()[2];
  sums.compute_at(result, row).reorder({sums.op().reduce_axes()[0], samples}).vectorize(samples);
}

/// For a single sample.
void vectors_of_entries(Stage result, Stage sums) {
  constexpr int64_t kLanes = 4;
  const auto [task, row] =
      result.split(result.op().axes()[2], 4 * kSparseRowsPerTask, Tail::kGuard);
  result.parallel(task);
  const Axis lane = sums.split(sums.op().reduce_axes()[0], kLanes, Tail::kMask).second;
  sums.compute_at(result, row).partial_reduce(lane).vectorize(lane);
}

Anchor step(const Tensor& sums, const std::function<void(Stage, Stage, const Target&)>& on_cpu) {
  return {{sums}, [=](Schedule& schedule, const FusedGroup& group, const Target& target) {
            if (target.is_cuda())
              return thread_for_each_sum(schedule[group.result], schedule[sums]);
            on_cpu(schedule[group.result], schedule[sums], target);
          }};
}

}  // namespace

Anchor dense_step(const Tensor& sums) { return step(sums, tile_panels); }

Anchor sparse_step(const Tensor& sums, bool samples_innermost) {
  if (samples_innermost) return step(sums, vectors_of_samples);
  return step(sums, [](const Stage& result, const Stage& inner, const Target& /*target*/) {
    vectors_of_entries(result, inner);
  });
}

Anchor sums_along_stored_rows() {
  return {{}, [](Schedule& schedule, const FusedGroup& group, const Target& target) {
            const auto alone = [&](const FusedStage& stage) {
              (target.is_cuda() ? cuda::schedule_dense : cpu::schedule_dense)(
                  schedule, {stage.tensor, {}, stage}, target);
            };
            alone({group.product, 1, 2, {0, 1}});
            if (group.result != group.product) alone(group.stage);
          }};
}

}  // namespace tulle::topi
