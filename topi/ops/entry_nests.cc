#include "ops/entry_nests.h"

#include <algorithm>

#include "ops/gpu_entry_nests.h"
#include "schedule/cpu/schedules.h"
#include "schedule/powers_of_two.h"

namespace tulle::topi {
namespace {

// Half the registers of AVX2 hold a row's sums.
constexpr int64_t kTileVectors = 8;
// What starting and finishing a row costs, in entries.
constexpr int64_t kRowCost = 4;
constexpr int64_t kEntriesPerTask = 512;
// Up to twice so many entries of a row stay with one thread.
constexpr int64_t kSegmentLength = 1 << 15;
constexpr int64_t kEntriesAhead = 6;
constexpr double kLongestFetchedRow = 512;

using Loops = std::function<void(Schedule&, Stage result, const Target&)>;

SharedNest nest_with(std::vector<Tensor> stages, const Loops& loops) {
  return make_nest(std::move(stages), [=](const Placing& placing) {
    loops(placing.schedule, placing.result(), placing.target);
  });
}

int64_t lanes_of(const Stage& stage, const Target& target) {
  return target.vector_lanes(stage.op().outputs()[0].dtype());
}

/// The least power of two that covers an axis, or else `most`.
int64_t covering(const Axis& axis, int64_t most) {
  return power_of_two_above(typical_length(axis), 1, most);
}

void reduce_in_lanes(Stage stage, int64_t lanes) {
  const Axis lane = stage.split(stage.op().reduce_axes()[0], lanes, Tail::kMask).second;
  stage.partial_reduce(lane).vectorize(lane);
}

/// Fetches the short rows of large tensors that `reader` will gather in a later turn of `loop`,
/// which runs along its axis `entry`.
void prefetch_rows(Stage stage, const Axis& loop, const Operation& reader, int entry,
                   const Target& target) {
  std::vector<Tensor> fetched;
  for (const Read& read : reads_of(reader)) {
    const Tensor& x = read.tensor;
    if (x.rank() < 2 || read.subscripts[0].mentions != std::vector{entry} ||
        !read.subscripts[0].steps_with.empty() ||
        std::count(fetched.begin(), fetched.end(), x) != 0) {
      continue;
    }
    const std::vector<Axis> axes = make_axes(x.shape());
    const double row = typical_points({axes.begin() + 1, axes.end()}) * x.dtype().bytes();
    const double all = row * static_cast<double>(typical_length(axes[0]));
    if (row <= kLongestFetchedRow && all > static_cast<double>(target.l2_bytes))
      stage.prefetch(fetched.emplace_back(x), loop, kEntriesAhead);
  }
}

/// A short chain of multiply-adds overlaps with the next entry's, so only long ones are cut up.
void dot_in_lanes(Stage dots, const Target& target) {
  const Axis width = dots.op().reduce_axes()[0];
  const int64_t lanes = lanes_of(dots, target);
  const int64_t vectors = std::clamp<int64_t>(typical_length(width) / (8 * lanes), 1, 4);
  const int64_t count = covering(width, vectors * lanes);
  if (count == 1) return;
  const auto [turn, lane] = dots.split(width, count, Tail::kMask);
  dots.partial_reduce(lane).vectorize(lane);
  if (constant_value(width.end()).value_or(INT64_MAX) <= 16 * lanes) dots.unroll(turn);
}

/// Shares the rows among threads by their entries, each of which is `work` vector operations.
/// Returns the innermost loop of the first `rank` axes.
Axis deal_rows(Stage result, const SparseOperand& matrix, size_t rank, const Expr& work) {
  const std::vector<Axis> axes = result.op().axes();
  const auto cost_before = [&](const Expr& row) {
    return to_index(matrix.offsets()(row)) + kRowCost * row;
  };
  // More parts than threads, since cache misses make equal work take unequal time.
  const Expr threads = cpu::threads_for(work);
  const auto [part, row] =
      result.balance(axes[0], cost_before(axes[0]), select(threads == 1, 1, 8 * threads));
  result.parallel(part);
  return rank == 1 ? row : axes[rank - 1];
}

/// The vector operations of one pass over the entries, for each element of a row of `result`.
Expr work_of(const Stage& result, const SparseOperand& matrix, const Target& target) {
  const Shape& shape = result.op().outputs()[0].shape();
  Expr elements = 1;
  for (size_t d = 1; d < shape.size(); ++d) elements = elements * shape[d];
  return (matrix.entries() + kRowCost * matrix.length(0)) *
         ceil_div(elements, lanes_of(result, target));
}

/// A tile of sums stays in registers while a row's entries stream past.
void tile_width(Stage result, Stage sums, const Target& target) {
  const Axis width = result.op().axes().back();
  const auto [tile, j] = result.split(width, kTileVectors * lanes_of(sums, target), Tail::kHalve);
  result.vectorize(j);
  const Axis own = sums.op().axes().back();
  std::vector<Axis> order = sums.op().reduce_axes();
  order.push_back(own);
  sums.compute_at(result, tile).reorder(order).vectorize(own);
}

/// The same for as many heads as fit, which then share the reading of each entry.
void tile_heads(Stage result, Stage sums, const Target& target) {
  const std::vector<Axis> axes = result.op().axes();
  const int64_t vectors = (typical_length(axes.back()) - 1) / lanes_of(sums, target) + 1;
  if (axes.size() < 3 || !constant_value(axes.back().end()) || 2 * vectors > kTileVectors)
    return tile_width(result, sums, target);
  const auto [tile, head] = result.split(axes.rbegin()[1], kTileVectors / vectors, Tail::kPeel);
  result.unroll(head).vectorize(axes.back());
  const std::vector<Axis> own = sums.op().axes();
  std::vector<Axis> order = sums.op().reduce_axes();
  order.insert(order.end(), own.end() - 2, own.end());
  sums.compute_at(result, tile).reorder(order).unroll(own.rbegin()[1]).vectorize(own.back());
}

/// The far parts of a giant row are reduced first, by all threads.
void share_long_rows(Schedule& schedule, const Tensor& sums, const Target& target) {
  Stage segments = schedule[schedule.segment(sums, kSegmentLength)[0]];
  schedule[sums].unroll(schedule[sums].op().reduce_axes()[0]);
  const std::vector<Axis> axes = segments.op().axes();
  const auto [tile, j] =
      segments.split(axes.back(), kTileVectors * lanes_of(segments, target), Tail::kHalve);
  segments.reorder({tile, segments.op().reduce_axes()[0], j}).vectorize(j).parallel(axes[0]);
}

}  // namespace

SharedNest nest_of_dots(const Tensor& dots) {
  return nest_with({dots}, [=](Schedule& schedule, Stage result, const Target& target) {
    const std::vector<Axis> axes = result.op().axes();
    Stage sums = schedule[dots];
    if (target.is_cuda()) return gpu_entries::place_dots(result, sums, target);
    const auto [task, entry] = result.split(axes[0], kEntriesPerTask, Tail::kGuard);
    result.parallel(task).vectorize(axes.size() == 1 ? entry : axes.back());
    dot_in_lanes(sums.compute_at(result, task), target);
    prefetch_rows(sums, sums.op().axes()[0], dots.op(), 0, target);
  });
}

SharedNest nest_of_totals(const SparseOperand& matrix, const Tensor& totals) {
  return nest_with({totals}, [=](Schedule& schedule, const Stage& result, const Target& target) {
    if (target.is_cuda()) return gpu_entries::place_totals(schedule, result, matrix, totals);
    const std::vector<Axis> axes = result.op().axes();
    Stage stage = schedule[totals];
    stage.compute_at(result, deal_rows(result, matrix, 1, work_of(result, matrix, target)));
    if (axes.size() == 1) return reduce_in_lanes(stage, 4);
    const Axis head = stage.op().axes().back();
    stage.reorder({stage.op().reduce_axes()[0], head}).vectorize(head);
  });
}

SharedNest nest_of_neighbours(const SparseOperand& matrix, const Tensor& sums) {
  if (sums.rank() == 1) return nest_of_totals(matrix, sums);
  return nest_with({sums}, [=](Schedule& schedule, const Stage& result, const Target& target) {
    if (target.is_cuda())
      return gpu_entries::place_neighbours(schedule, result, matrix, sums, target);
    if (typical_value(matrix.entries()).value_or(0) > kSegmentLength)
      share_long_rows(schedule, sums, target);
    deal_rows(result, matrix, 1, work_of(result, matrix, target));
    tile_heads(result, schedule[sums], target);
    prefetch_rows(schedule[sums], schedule[sums].op().reduce_axes().back(), sums.op(), sums.rank(),
                  target);
  });
}

SharedNest nest_of_kept_scores(const SparseOperand& matrix, const KeptScores& stages) {
  const auto nest = [=](Schedule& schedule, const Stage& result, const Target& target) {
    const int64_t lanes = lanes_of(schedule[stages.sums], target);
    const Axis head =
        deal_rows(result, matrix, stages.sums.rank() - 1, 2 * work_of(result, matrix, target));
    tile_width(result, schedule[stages.sums], target);
    const Stage scores = schedule[stages.scores].compute_at(result, head);
    dot_in_lanes(schedule[stages.dots].compute_at(scores, scores.op().axes().back()), target);
    prefetch_rows(scores, scores.op().axes().back(), stages.dots.op(), stages.dots.rank() - 1,
                  target);
    const Operation sums = stages.sums.op();
    prefetch_rows(schedule[sums], sums.reduce_axes()[0], sums, stages.sums.rank(), target);
    reduce_in_lanes(schedule[stages.greatest].compute_at(result, head), lanes);
    Stage weights = schedule[stages.weights].compute_at(result, head);
    weights.vectorize(weights.op().axes().back());
    reduce_in_lanes(schedule[stages.total].compute_at(result, head), lanes);
  };
  return nest_with(
      {stages.dots, stages.scores, stages.greatest, stages.weights, stages.total, stages.sums},
      nest);
}

}  // namespace tulle::topi
