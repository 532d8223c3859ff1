#include "ops/gpu_entry_nests.h"

#include <algorithm>

#include "schedule/powers_of_two.h"
#include "schedule/stage_traits.h"

namespace tulle::topi::gpu_entries {
namespace {

constexpr int64_t kBlockThreads = 128;
constexpr int64_t kMostLanesOfDot = 8;
constexpr int64_t kMostElements = 4;
// With fewer, no row takes longer than the two launches that would cut it.
constexpr int64_t kFewestCutEntries = 4096;
constexpr int64_t kSegmentOfTotals = 1024;
constexpr int64_t kSegmentOfSums = 256;
constexpr int64_t kEntriesInFlight = 4;
constexpr int64_t kMostUnrolledNodes = 100;

int64_t elements_of(const Stage& stage, const Target& target) {
  return std::min<int64_t>(target.vector_lanes(stage.op().outputs()[0].dtype()), kMostElements);
}

/// How many lanes, with so many elements each, cover an axis.
int64_t lanes_across(const Axis& axis, int64_t elements, int64_t most) {
  return power_of_two_above((typical_length(axis) - 1) / elements + 1, 1, most);
}

/// Gives each point of `axes` to a group of `lanes` that differ in threadIdx.x. Returns its loop.
Axis deal_to_groups(Stage stage, const std::vector<Axis>& axes, int64_t lanes) {
  const auto [block, group] = stage.split(stage.fuse(axes), kBlockThreads / lanes);
  stage.bind(block, LoopKind::kBlockX).bind(group, LoopKind::kThreadY);
  return group;
}

/// Calls `place(result, sums)` for the rows, and for the segments if there are to be any.
void with_long_rows_cut(Schedule& schedule, const Stage& result, const SparseOperand& matrix,
                        const Tensor& sums, int64_t length,
                        const std::function<void(Stage, Stage)>& place) {
  if (typical_value(matrix.entries()).value_or(0) >= kFewestCutEntries) {
    const Tensor segments = schedule.segment(sums, length)[0];
    const Tensor own = schedule.cache_write(segments, "local")[0];
    place(schedule[segments], schedule[own]);
    schedule[sums].unroll(schedule[sums].op().reduce_axes()[0]);
  }
  place(result, schedule[sums]);
}

}  // namespace

void place_dots(Stage result, Stage dots, const Target& target) {
  const Axis width = dots.op().reduce_axes()[0];
  const int64_t elements = elements_of(dots, target);
  const int64_t lanes = lanes_across(width, elements, kMostLanesOfDot);
  const std::vector<Axis> axes = result.op().axes();
  const auto [groups, entry] = result.split(axes[0], lanes, Tail::kMask);
  const auto [block, group] = result.split(groups, kBlockThreads / lanes);
  if (axes.size() > 1)
    result.reorder({block, axes[1], group, entry}).bind(axes[1], LoopKind::kBlockY);
  result.bind(block, LoopKind::kBlockX).bind(group, LoopKind::kThreadY).vectorize(entry);

  const auto [vector, element] = dots.split(width, elements, Tail::kGuard);
  const auto [step, lane] = dots.split(vector, lanes, Tail::kGuard);
  std::vector<Axis> order = dots.op().axes();
  const Axis own = order[0];
  order.erase(order.begin());
  order.insert(order.end(), {step, lane, own, element});
  dots.compute_at(result, group).reorder(order).bind(lane, LoopKind::kThreadX).unroll(own);
  dots.partial_reduce(element).vectorize(element);
}

void place_totals(Schedule& schedule, const Stage& result, const SparseOperand& matrix,
                  const Tensor& totals) {
  const auto place = [](const Stage& rows, Stage sums) {
    const Axis lane = sums.split(sums.op().reduce_axes().back(), Target::kWarpSize).second;
    sums.compute_at(rows, deal_to_groups(rows, rows.op().axes(), Target::kWarpSize))
        .bind(lane, LoopKind::kThreadX);
  };
  with_long_rows_cut(schedule, result, matrix, totals, kSegmentOfTotals, place);
}

void place_neighbours(Schedule& schedule, const Stage& result, const SparseOperand& matrix,
                      const Tensor& sums, const Target& target) {
  const int64_t elements = elements_of(schedule[sums], target);
  const int64_t in_flight = node_count(sums.op()) <= kMostUnrolledNodes ? kEntriesInFlight : 1;
  const auto place = [&](Stage rows, Stage own) {
    std::vector<Axis> axes = rows.op().axes();
    const Axis width = axes.back();
    axes.pop_back();
    const int64_t lanes = lanes_across(width, elements, Target::kWarpSize);
    deal_to_groups(rows, axes, lanes);
    const auto [vector, element] = rows.split(width, elements, Tail::kGuard);
    const auto [tile, lane] = rows.split(vector, lanes, Tail::kGuard);
    rows.bind(tile, LoopKind::kBlockY).bind(lane, LoopKind::kThreadX).vectorize(element);

    std::vector<Axis> order = own.op().reduce_axes();
    const auto [chunk, entry] = own.split(order.back(), in_flight, Tail::kPeel);
    order.back() = chunk;
    order.insert(order.end(), {entry, own.op().axes().back()});
    own.compute_at(rows, lane).reorder(order).unroll(entry).vectorize(order.back());
  };
  with_long_rows_cut(schedule, result, matrix, sums, kSegmentOfSums, place);
}

}  // namespace tulle::topi::gpu_entries
