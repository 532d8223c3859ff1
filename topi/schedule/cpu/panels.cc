// The loop nest of the format "panels".
#include <numeric>

#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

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

class PanelScheduler {
 public:
  PanelScheduler(Schedule& schedule, const Tensor& output, const layouts::PanelProduct& product,
                 const Target& target, const Choices& choices)
      : schedule_(schedule),
        result_(schedule[output]),
        product_(product),
        choices_(choices),
        lanes_(target.vector_lanes(product.sums.dtype())),
        tile_width_(*constant_value(product.sums.shape()[3])) {}

  void into_result() {
    const std::vector<Axis> axes = result_.loops();
    const auto [part, block, item, row] = deal_rows(axes[product_.transposed ? 1 : 0]);
    if (axes.size() == 1) return place_stages(part, block);
    const auto [tile, j] =
        result_.split(axes[product_.transposed ? 0 : 1], tile_width_, Tail::kGuard);
    result_.reorder({part, tile, block, item, row, j});
    const Axis task = result_.fuse({part, tile});
    if (product_.transposed) {
      const auto [lines, line] = result_.split(j, lanes_, Tail::kPeel);
      result_.reorder({lines, item, line, row});
      transpose_square(result_, line, row);
    } else {
      result_.vectorize(j);
    }
    place_stages(task, block);
  }

  void into_tiles() {
    const std::vector<Axis> axes = result_.loops();
    const auto [part, block, item, row] = deal_rows(axes[1]);
    // In squares, so that a residual can be transposed in registers.
    const auto [vector, lane] = result_.split(axes[2], lanes_);
    const auto [tile, piece] =
        result_.split(axes[0], tile_width_ / *constant_value(axes[2].end()), Tail::kGuard);
    result_.reorder({part, tile, block, piece, item, vector, row, lane});
    transpose_square(result_, row, lane);
    place_stages(result_.fuse({part, tile}), block);
  }

 private:
  /// Returns {part, block, item, row}: an item has whole groups, and whole squares for a transpose.
  std::array<Axis, 4> deal_rows(const Axis& all_rows) {
    const int64_t height = *constant_value(product_.sums.shape()[2]);
    const int64_t step = std::lcm(lanes_, height);
    const int64_t steps = (choice(choices_, "block", 256, 1, 1 << 16) + step - 1) / step;
    const Expr tiles = ceil_div(product_.width, tile_width_);
    const Expr threads = threads_for(product_.entries * ceil_div(product_.width, lanes_));
    // Rows are shared out only if the tiles alone do not keep the threads equally busy.
    const Expr parts = select(tiles % threads == 0 || tiles >= 8 * threads, 1, threads);

    const auto [rows, row] = result_.split(all_rows, step, Tail::kPeel);
    const Expr first = min(rows * (step / height), product_.work.shape()[0] - 1);
    const auto [part, item] = result_.balance(rows, product_.work(first), parts);
    const auto [block, item_in_block] = result_.split(item, steps, Tail::kGuard);
    return {part, block, item_in_block, row};
  }

  void place_stages(const Axis& task, const Axis& block) {
    result_.parallel(task);
    Stage sums = schedule_[product_.sums];
    const std::vector<Axis> own = sums.op().axes();
    const Axis panel = sums.op().reduce_axes()[0];
    sums.compute_at(result_, block).cover(own[2]).cover(own[3]);
    sums.reorder({panel, own[1], own[2], own[3]}).unroll(own[2]).vectorize(own[3]);
    register_tile(schedule_[product_.panel_sums].compute_at(sums, own[1]), tile_width_ / lanes_);

    Stage packed = schedule_[product_.packed];
    // With other loops than its axes, it has been scheduled as the result of the layer before.
    if (packed.loops().size() != packed.op().axes().size()) return;
    // Packed just before its use, a panel never leaves the nearest cache; but each block packs it
    // anew.
    const bool shared = choice(choices_, "shared", 0, 0, 1) != 0;
    if (!shared) {
      choice(choices_, "repack", 0, 0, 1) != 0 ? packed.compute_at(sums, panel)
                                               : packed.compute_at(result_, task);
    }
    pack(packed, product_.transposed, lanes_, shared);
  }

  Schedule& schedule_;
  Stage result_;
  const layouts::PanelProduct& product_;
  const Choices& choices_;
  int64_t lanes_;
  int64_t tile_width_;
};

}  // namespace

void schedule_panels(Schedule& schedule, const Tensor& output, const layouts::PanelProduct& product,
                     const Target& target, const Choices& choices) {
  PanelScheduler(schedule, output, product, target, choices).into_result();
}

void schedule_panels_into(Schedule& schedule, const Tensor& packed,
                          const layouts::PanelProduct& product, const Target& target,
                          const Choices& choices) {
  PanelScheduler(schedule, packed, product, target, choices).into_tiles();
}

}  // namespace tulle::topi::cpu
