// The loop nest of the format "panels".
#include "formats/panels/panels.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"
#include "schedule/tiles.h"

namespace tulle::topi::formats::panel_format {
namespace {

constexpr int64_t kRowsPackedTogether = 64;

/// The stage's `line` and `lane` loops, with the tails that make the least code.
void transpose_square(Stage& stage, const Axis& line, const Axis& lane) {
  stage.reorder({line, lane}).unroll(line).vectorize(lane);
}

/// A `shared` stage is packed once, by all threads.
void pack_tiles(Stage packed, const Folding& folding, int64_t lanes, bool shared) {
  const std::vector<Axis> axes = folding.own(packed.op().axes());
  packed.cover(axes[2]);
  Axis k = axes[1];
  if (shared) {
    const auto [range, inner] = packed.split(k, cpu::kSharedPackRows, Tail::kGuard);
    packed.parallel(packed.fuse({axes[0], range}));
    k = inner;
  }
  if (!folding.dense_transposed) {
    packed.vectorize(axes[2]);
    return;
  }
  const auto [along, line] = packed.split(k, lanes, Tail::kPeel);
  const auto [across, lane] = packed.split(axes[2], lanes);
  // Along the source's rows, for the prefetcher, but only as far as the copy stays in cache.
  const auto [stretch, square] = packed.split(along, kRowsPackedTogether / lanes, Tail::kGuard);
  packed.reorder({stretch, across, square, line, lane});
  transpose_square(packed, line, lane);
}

/// One group's sums stay in registers while the runs of one panel stream past.
void register_tile(Stage stage, int64_t vectors) {
  const Axis j = stage.op().axes().back();
  const Axis line = stage.op().axes().rbegin()[1];
  std::vector<Axis> order = stage.op().reduce_axes();
  const Axis position = order.back();
  if (order.size() > 1) stage.unroll(order[0]);  // The kinds of runs.
  order.insert(order.end(), {line, j});
  stage.cover(line).cover(j).reorder(order).unroll(line).vectorize(j);
  // Too few sums cannot hide the latency of a multiply-add.
  if (constant_value(line.end()) == 1 && vectors < 4) {
    const Axis way = stage.split(position, vectors == 1 ? 4 : 2, Tail::kPeel).second;
    stage.partial_reduce(way).unroll(way);
  }
}

class PanelScheduler {
 public:
  PanelScheduler(const Placing& placing, const Folding& folding, const Stages& stages)
      : schedule_(placing.schedule),
        result_(placing.result()),
        folding_(folding),
        stages_(stages),
        choices_(overriding(placing.choices, folding.choices)),
        lanes_(placing.target.vector_lanes(folding.type())),
        tile_width_(*constant_value(stages.sums.shape().back())) {}

  void into_result() {
    const std::vector<Axis> axes = folding_.own(result_.loops());
    const auto [part, block, window, square, row] = deal_rows(folding_.row_axis(axes));
    if (axes.size() == 1) return place_stages(part, block);
    const auto [tile, j] = result_.split(folding_.column_axis(axes), tile_width_, Tail::kGuard);
    result_.reorder({part, tile, block, window, square, row, j});
    const Axis task = result_.fuse({part, tile});
    if (folding_.result_transposed) {
      const auto [lines, line] = result_.split(j, lanes_, Tail::kPeel);
      result_.reorder({window, lines, square, line, row});
      transpose_square(result_, line, row);
    } else {
      // Masked stores are slow, so only a last, partial vector gets one.
      const bool is_whole = constant_value(folding_.width() % tile_width_) == 0;
      result_.vectorize(is_whole ? j : result_.split(j, lanes_, Tail::kMask).second);
    }
    place_stages(task, block);
  }

  /// An epilogue that `transposes` reads a tensor that does not lie in tiles.
  void into_tiles(bool transposes) {
    const std::vector<Axis> axes = result_.loops();
    const auto [part, block, window, square, row] = deal_rows(axes[1]);
    // Two vectors hide the latency of a math function.
    const bool pairs = !transposes && tile_width_ % (2 * lanes_) == 0;
    const auto [vector, lane] = result_.split(axes[2], pairs ? 2 * lanes_ : lanes_);
    result_.reorder({part, axes[0], block, window, square, row, vector, lane}).vectorize(lane);
    if (transposes) result_.reorder({vector, row}).unroll(row);
    place_stages(result_.fuse({part, axes[0]}), block);
  }

 private:
  /// Returns {part, block, window, square, row}: a square has the rows of one transpose.
  std::array<Axis, 5> deal_rows(const Axis& all_rows) {
    const Shape& sums = stages_.sums.shape();
    const int64_t step = *constant_value(sums.rbegin()[2] * sums.rbegin()[1]);
    const int64_t steps = (choices_.block.value_or(256) + step - 1) / step;
    const Expr tiles = ceil_div(folding_.width(), tile_width_);
    const Expr threads =
        cpu::threads_for(folding_.matrix.values.shape()[0] * ceil_div(folding_.width(), lanes_));
    // Rows are shared out only if the tiles alone do not keep the threads equally busy.
    const Expr parts =
        select(tiles % threads == 0 || tiles >= 8 * threads, 1,
               select(threads % max(tiles, 1) == 0, threads / max(tiles, 1), threads));

    const auto [windows, rows] = result_.split(all_rows, step, Tail::kGuard);
    const auto [square, row] = result_.split(rows, lanes_, Tail::kPeel);
    const Tensor& work = folding_.matrix.structure[kWork];
    const auto [part, item] = result_.balance(windows, work(windows), parts);
    const auto [block, window] = result_.split(item, steps, Tail::kGuard);
    return {part, block, window, square, row};
  }

  void place_stages(const Axis& outermost, const Axis& block) {
    const Axis task = folding_.share_out(result_, outermost);
    Stage sums = schedule_[stages_.sums];
    const std::vector<Axis> own = folding_.own(sums.op().axes());
    const Axis panel = sums.op().reduce_axes()[0];
    const Axis turn = sums.op().reduce_axes()[1];
    sums.compute_at(result_, block).cover(own[2]).cover(own[3]).cover(own[4]);
    // The loop over groups becomes a scatter to the one whose turn it is.
    sums.reorder({panel, own[1], turn, own[2], own[3], own[4]}).unroll(own[3]).vectorize(own[4]);
    register_tile(schedule_[stages_.panel_sums].compute_at(sums, turn), tile_width_ / lanes_);

    Stage packed = schedule_[stages_.packed];
    if (packed.op() != stages_.packed.op()) return take_tiles(packed, task);
    // Packed just before its use, a panel never leaves the nearest cache; but each block packs it
    // anew.
    const bool shared = choices_.shared == 1;
    if (!shared) {
      choices_.repack == 1 ? packed.compute_at(sums, panel) : packed.compute_at(result_, task);
    }
    pack_tiles(packed, folding_, packed_lanes(), shared);
  }

  /// Bytes are transposed in squares whose rows every processor's registers hold.
  int64_t packed_lanes() const { return stages_.packed.dtype().bits == 8 ? 16 : lanes_; }

  /// The operand lies in tiles. They are read in place, unless they have another width or type.
  void take_tiles(Stage packed, const Axis& task) const {
    const Tensor tiles = packed.op().inputs()[0];
    if (packed.op().reads_pointwise(tiles) && tiles.dtype() == stages_.packed.dtype()) {
      packed.compute_inline();
      return;
    }
    const Axis j = packed.op().axes()[2];
    const auto [vector, lane] = packed.compute_at(result_, task).cover(j).split(j, packed_lanes());
    packed.unroll(vector).vectorize(lane);
  }

  Schedule& schedule_;
  Stage result_;
  const Folding& folding_;
  const Stages& stages_;
  PanelChoices choices_;
  int64_t lanes_;
  int64_t tile_width_;
};

class PanelNest final : public FoldNest, public TileNest {
 public:
  PanelNest(const Folding& folding, const Stages& stages)
      : FoldNest(folding, {stages.packed, stages.panel_sums, stages.sums}), stages_(stages) {}

  bool suits(const Target& target) const override { return !target.is_cuda(); }

  Tensor place(const Placing& placing) const override {
    PanelScheduler(placing, folding(), stages_).into_result();
    return {};
  }

  std::optional<TileUse> tile_use() const override {
    const Folding& fold = folding();
    if (!fold.is_product() || fold.finish || fold.batch_axes != 0 || fold.is_vector()) return {};
    return TileUse{fold.dense, fold.dense_transposed ? 0 : 1, fold.result_transposed ? 0 : 1,
                   stages_.packed, stages_.convert};
  }

  Expr total(const Expr& row, const Expr& token) const override {
    return total_of(stages_, {}, row, token);
  }

  void place_in_tiles(const Placing& placing) const override {
    PanelScheduler(placing, folding(), stages_)
        .into_tiles(placing.group.stage.transposed_axis >= 0);
  }

 private:
  Stages stages_;
};

}  // namespace

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages) {
  return std::make_shared<PanelNest>(folding, stages);
}

}  // namespace tulle::topi::formats::panel_format
