// The loop nest of the format "panels".
#include <numeric>

#include "choices.h"
#include "cpu/schedules.h"

namespace tulle::topi::cpu {
namespace {

/// The stage's `line` and `lane` loops, with the tails that make the least code.
void transpose_square(Stage& stage, const Axis& line, const Axis& lane) {
  stage.reorder({line, lane}).unroll(line).vectorize(lane);
}

/// A `shared` stage is packed once, by all threads.
void pack(Stage packed, bool transposed, int64_t lanes, bool shared) {
  const std::vector<Axis> axes = packed.op().axes();
  packed.cover(axes[2]);
  Axis k = axes[1];
  if (shared) {
    const auto [range, inner] = packed.split(k, kSharedPackRows, Tail::kGuard);
    packed.parallel(packed.fuse({axes[0], range}));
    k = inner;
  }
  if (!transposed) {
    packed.vectorize(axes[2]);
    return;
  }
  const auto [along, line] = packed.split(k, lanes, Tail::kPeel);
  const auto [across, lane] = packed.split(axes[2], lanes);
  packed.reorder({across, along, line, lane});  // Along the source's rows, for the prefetcher.
  transpose_square(packed, line, lane);
}

/// One group's sums stay in registers while the runs of one panel stream past.
void register_tile(Stage stage, int64_t vectors) {
  const std::vector<Axis> axes = stage.op().axes();
  const Axis mask = stage.op().reduce_axes()[0];
  const Axis position = stage.op().reduce_axes()[1];
  stage.cover(axes[3]).cover(axes[4]).reorder({mask, position, axes[3], axes[4]});
  stage.unroll(mask).unroll(axes[3]).vectorize(axes[4]);
  // Too few sums cannot hide the latency of a multiply-add.
  if (constant_value(axes[3].end()) == 1 && vectors < 4) {
    const Axis way = stage.split(position, vectors == 1 ? 4 : 2, Tail::kPeel).second;
    stage.partial_reduce(way).unroll(way);
  }
}

}  // namespace

void schedule_panels(Schedule& schedule, const Tensor& output, const layouts::PanelProduct& product,
                     const Target& target, const Choices& choices) {
  const int64_t lanes = target.vector_lanes(product.sums.dtype());
  const int64_t height = *constant_value(product.sums.shape()[2]);
  const int64_t tile_width = *constant_value(product.sums.shape()[3]);
  // Whole groups, and whole squares for the transpose.
  const int64_t step = std::lcm(lanes, height);
  const int64_t steps = (choice(choices, "block", 256, 1, 1 << 16) + step - 1) / step;

  Stage result = schedule[output];
  const std::vector<Axis> axes = result.op().axes();
  const bool is_vector = axes.size() == 1;
  const Expr width = is_vector ? 1 : axes[product.transposed ? 0 : 1].end();
  const Expr tiles = ceil_div(width, tile_width);

  const Expr threads = threads_for(product.entries * ceil_div(width, lanes));
  // Rows are shared out only if the tiles alone do not keep the threads equally busy.
  const Expr parts = select(tiles % threads == 0 || tiles >= 8 * threads, 1, threads);

  const auto [rows, row] = result.split(axes[product.transposed ? 1 : 0], step, Tail::kPeel);
  const Expr first = min(rows * (step / height), product.work.shape()[0] - 1);
  const auto [part, item] = result.balance(rows, product.work(first), parts);
  const auto [block, item_in_block] = result.split(item, steps, Tail::kGuard);
  Axis task = part;
  if (!is_vector) {
    const auto [tile, j] = result.split(axes[product.transposed ? 0 : 1], tile_width, Tail::kGuard);
    result.reorder({part, tile, block, item_in_block, row, j});
    task = result.fuse({part, tile});
    if (product.transposed) {
      const auto [lines, line] = result.split(j, lanes, Tail::kPeel);
      result.reorder({lines, item_in_block, line, row});
      transpose_square(result, line, row);
    } else {
      result.vectorize(j);
    }
  }
  result.parallel(task);

  Stage sums = schedule[product.sums];
  const std::vector<Axis> own = sums.op().axes();
  const Axis panel = sums.op().reduce_axes()[0];
  sums.compute_at(result, block).cover(own[2]).cover(own[3]);
  sums.reorder({panel, own[1], own[2], own[3]}).unroll(own[2]).vectorize(own[3]);
  register_tile(schedule[product.panel_sums].compute_at(sums, own[1]), tile_width / lanes);

  // Packed just before its use, a panel never leaves the nearest cache; but each block packs it
  // anew.
  Stage packed = schedule[product.packed];
  const bool shared = choice(choices, "shared", 0, 0, 1) != 0;
  if (!shared) {
    choice(choices, "repack", 0, 0, 1) != 0 ? packed.compute_at(sums, panel)
                                            : packed.compute_at(result, task);
  }
  pack(packed, product.transposed, lanes, shared);
}

}  // namespace tulle::topi::cpu
