// The loop nest of the format "sliced".
#include "schedule/cpu/schedules.h"

namespace tulle::topi::cpu {
namespace {

/// The stage's last axis becomes one vector, inside any reduction.
Stage across_lanes(Stage stage) {
  const Axis lane = stage.op().axes().back();
  std::vector<Axis> order = stage.op().reduce_axes();
  order.push_back(lane);
  return stage.cover(lane).reorder(order).vectorize(lane);
}

}  // namespace

void schedule_sliced(Schedule& schedule, const Tensor& output,
                     const layouts::SlicedProduct& product) {
  Stage result = schedule[output];
  const std::vector<Axis> axes = result.loops();
  const auto [window, rows] =
      result.split(axes[product.transposed ? 1 : 0], product.window_sums.shape()[2], Tail::kGuard);
  const auto [group, row] = result.split(rows, product.factors.shape()[2], Tail::kMask);
  // More parts than threads, since cache misses make equal work take unequal time.
  const Expr threads = threads_for((product.slots * 4 + product.window_sums.shape()[1] * 16) *
                                   product.factors.shape()[0]);
  const auto [part, item] =
      result.balance(window, product.work(window), select(threads == 1, 1, 4 * threads));
  // A wider operand is taken one column at a time.
  const Axis column = axes.size() == 1 ? item : axes[product.transposed ? 0 : 1];
  if (axes.size() == 2) result.reorder({part, item, column, group, row});
  result.parallel(part).vectorize(row);

  Stage window_sums = across_lanes(schedule[product.window_sums]).compute_at(result, column);
  const std::vector<Axis> pieces = window_sums.op().reduce_axes();
  window_sums.unroll(pieces[1]);
  Stage slice_sums = across_lanes(schedule[product.slice_sums]).compute_at(window_sums, pieces[0]);
  across_lanes(schedule[product.factors]).compute_at(slice_sums, slice_sums.op().reduce_axes()[0]);
  if (product.diagonal_sums.defined())
    across_lanes(schedule[product.diagonal_sums]).compute_at(result, group);
}

}  // namespace tulle::topi::cpu
