// The loop nests of folds on rows of CSR and BSR. docs/benchmarks.md has what they reach.
#include <algorithm>

#include "formats/csr/csr.h"
#include "formats/csr/plans.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::formats {
namespace {

// The row of a packed panel. Narrow panels stay closer to the core, which matters more than the
// second reading of the matrix that they cost.
constexpr int64_t kPanelRowBytes = 128;
// Long enough that adding up the segments costs nothing.
constexpr int64_t kSegmentLength = 4096;
// The rows that are summed before their tile is transposed into the result.
constexpr int64_t kRowsPerTranspose = 32;

struct RowChoices {
  explicit RowChoices(const Choices& choices) {
    read_choices(choices, {{"segment", segment, 0, 1 << 20},
                           {"pack", pack, 0, 1},
                           {"shared", shared, 0, 1},
                           {"vectors", vectors, 1, 16},
                           {"ways", ways, 1, 64},
                           {"lanes", lanes, 1, 64},
                           {"ahead", ahead, 0, 1024},
                           {"stream", stream, 0, 1},
                           {"ones", ones, 0, 1}});
  }

  std::optional<int64_t> segment;  ///< The length for Schedule::segment, or 0 for whole rows.
  std::optional<int64_t> pack;     ///< Whether the dense operand is copied to panels.
  std::optional<int64_t> shared;   ///< Whether all threads pack one copy.
  std::optional<int64_t> vectors;  ///< In a tile of an operand that is not packed.
  std::optional<int64_t> ways;     ///< Sets of sums that take turns at the entries of a row.
  std::optional<int64_t> lanes;    ///< For one column, in place of `ways`.
  std::optional<int64_t> ahead;    ///< How many entries early a row of the operand is asked for.
  std::optional<int64_t> stream;   ///< Whether the result is stored past the caches.
  std::optional<int64_t> ones;     ///< For the definition: whether every value is 1.
};

class RowScheduler {
 public:
  RowScheduler(const RowNest& nest, const Placing& placing)
      : schedule_(placing.schedule),
        folding_(nest.folding()),
        rows_(nest.rows()),
        matrix_(rows_.arrays),
        target_(placing.target),
        choices_(overriding(placing.choices, folding_.choices)),
        bytes_(folding_.type().bytes()),
        lanes_(target_.vector_lanes(folding_.type())),
        sums_(schedule_[nest.separate_totals(placing)]),
        result_(schedule_[placing.group.result]),
        loops_(folding_.own(result_.loops())) {}

  void run() {
    const int64_t segment = choices_.segment.value_or(rows_.segmented ? kSegmentLength : 0);
    if (matrix_.is_blocked()) sums_.cover(row_in_block());
    if (segment > 0 && !matrix_.is_blocked() && !folding_.dense_transposed && !folding_.lag)
      cut_long_rows(segment);
    if (constant_value(folding_.width()) == 1) return one_column();
    const Axis column = folding_.column_axis(loops_);
    const bool packs =
        folding_.dense_transposed || choices_.pack.value_or(worth_packing() ? 1 : 0) != 0;
    packs&& folding_.batch_axes == 0 ? packed(column) : in_place(column);
  }

 private:
  /// As many threads as the work is worth.
  Expr threads() const {
    return cpu::threads_for((rows_.entries() + 2 * matrix_.block_rows()) *
                            ceil_div(folding_.width(), lanes_));
  }

  /// The far parts of a giant row are summed first, by all threads.
  void cut_long_rows(int64_t length) {
    Stage segments = schedule_[schedule_.segment(sums_.op().outputs()[0], length)[0]];
    sums_.unroll(sums_.op().reduce_axes()[0]);
    const std::vector<Axis> axes = segments.op().axes();
    const Axis position = segments.op().reduce_axes()[0];
    segments.parallel(axes[0]);
    if (folding_.is_vector()) {
      const Axis lane = segments.split(position, 8, Tail::kPeel).second;
      segments.partial_reduce(lane).vectorize(lane);
    } else {
      const auto [tile, j] = segments.split(axes.back(), 8 * lanes_, Tail::kHalve);
      segments.reorder({tile, position, j}).vectorize(j);
    }
  }

  Axis row_in_block() const { return folding_.own(sums_.op().axes())[1]; }

  /// The ragged axis of the sums.
  Axis position() const {
    return sums_.op().reduce_axes()[matrix_.is_blocked() ? 0 : sums_.op().reduce_axes().size() - 1];
  }

  /// Deals out groups of whole block rows, `size` rows or just over. Returns {part, group, row}.
  std::array<Axis, 3> deal_rows(int64_t size, const Expr& parts) {
    const int64_t block_rows = (size + matrix_.block_height() - 1) / matrix_.block_height();
    const auto [group, row] =
        result_.split(folding_.row_axis(loops_), block_rows * matrix_.block_height());
    const Expr first = min(group * block_rows, matrix_.block_rows());
    const auto [part, item] = result_.balance(group, matrix_.cost_before(first), parts);
    return {part, item, row};
  }

  /// With one column there is nothing to reuse, so the vectors run along the matrix.
  void one_column() {
    const auto [part, group, row] = deal_rows(1, threads());
    folding_.share_out(result_.reorder({part, group, row}), part);
    sums_.compute_at(result_, group);
    const Axis position = this->position();
    if (matrix_.is_blocked()) return one_column_of_blocks();
    // Each row pays for its tail and for merging the lanes, so short rows get few lanes or none.
    const int64_t mean = rows_.mean_length().value_or(16);
    const int64_t ways = choices_.ways.value_or(mean < 6 ? 1 : mean < 100 ? 4 : 8);
    const int64_t lanes = choices_.lanes.value_or(ways);
    if (lanes == 1) {
      const Axis way = sums_.split(position, 2).second;
      sums_.partial_reduce(way).unroll(way);
    } else {
      const Axis lane = sums_.split(position, lanes, Tail::kPeel).second;
      sums_.partial_reduce(lane).vectorize(lane);
    }
  }

  /// The vectors run along a block's rows, as they lie in memory, or else down its columns.
  void one_column_of_blocks() {
    const Axis column = sums_.op().reduce_axes()[1];
    const int64_t height = matrix_.block_height();
    const int64_t width = *constant_value(column.end());
    const bool along_rows = !folding_.reducer && (width == 4 || width == 8) && height <= 4;
    // Four sums hide the latency of a multiply-add.
    const int64_t ways = folding_.reducer ? 1 : along_rows ? 4 / height : width == 1 ? 4 : 1;
    if (ways > 1) {
      const Axis way = sums_.split(position(), ways, Tail::kPeel).second;
      sums_.partial_reduce(way).unroll(way);
    }
    std::vector<Axis> order;
    for (const Axis& loop : sums_.loops()) {
      if (loop.is_reduction()) order.push_back(loop);
    }
    order.insert(order.end() - (along_rows ? 1 : 0), row_in_block());
    sums_.reorder(order);
    if (along_rows) {
      sums_.unroll(row_in_block()).partial_reduce(column).vectorize(column);
    } else {
      sums_.vectorize(row_in_block());
      unroll_block_columns();
    }
  }

  /// Whether a panel of the dense operand stays in cache, and is read often enough to pay.
  bool worth_packing() const {
    const std::optional<int64_t> depth = constant_value(folding_.depth());
    const std::optional<int64_t> width = constant_value(folding_.width());
    const std::optional<int64_t> entries = constant_value(rows_.entries());
    return depth && width && entries && *width * bytes_ > kPanelRowBytes &&
           *depth <= 2 * target_.l2_bytes / kPanelRowBytes && *entries / 32 >= *depth;
  }

  /// Each task copies one tile of the dense operand to a panel, and runs a range of rows past it.
  void packed(const Axis& column) {
    // The rows of a block need more vectors to share.
    const int64_t width = kPanelRowBytes / bytes_ * (matrix_.is_blocked() ? 2 : 1);
    const Expr tiles = ceil_div(folding_.width(), width);
    // Rows are shared out only if the tiles alone do not keep the threads equally busy.
    const Expr even = folding_.width() % (width * threads()) == 0 || tiles >= 8 * threads();
    const auto [tile, j] = result_.split(column, width, Tail::kHalve);
    const auto [part, group, row] =
        deal_rows(folding_.result_transposed ? kRowsPerTranspose : 1, select(even, 1, threads()));
    // With the part outermost, a thread that takes adjacent tasks gets every tile of its rows.
    result_.reorder({part, tile, group, row, j});
    const Axis task = result_.fuse({part, tile});
    result_.parallel(task);
    if (folding_.result_transposed) {
      transpose_in_squares(result_, j, row);
    } else {
      result_.vectorize(j);
    }
    sums_.compute_at(result_, group);

    const std::vector<int> order =
        folding_.dense_transposed ? std::vector{1, 0} : std::vector<int>();
    Stage panel = schedule_[schedule_.cache_read(folding_.dense, "local", {sums_.op()}, order)];
    std::vector<Axis> axes = panel.op().axes();
    if (choices_.shared == 1) {
      const auto [range, inner] = panel.split(axes[0], cpu::kSharedPackRows, Tail::kGuard);
      panel.parallel(range);
      axes[0] = inner;
    } else {
      panel.compute_at(result_, task);
    }
    if (folding_.dense_transposed) {
      const auto [columns, rows] = transpose_in_squares(panel, axes[0], axes[1]);
      panel.reorder(
          {rows, columns});  // Along the rows of the source, for the hardware's prefetcher.
    } else {
      panel.vectorize(axes[1]);
    }
    register_tile(width);
  }

  /// The dense operand is read where it lies, a few vectors of a row at a time.
  void in_place(const Axis& column) {
    const int64_t width = choices_.vectors.value_or(8) * lanes_;
    const auto [tile, j] = result_.split(column, width, Tail::kHalve);
    // More parts than threads, since cache misses make equal work take unequal time.
    const auto [part, group, row] = deal_rows(1, select(threads() == 1, 1, 4 * threads()));
    folding_.share_out(result_.reorder({part, group, tile, row, j}).vectorize(j), part);
    sums_.compute_at(result_, tile);
    if (rows_.places.defined())
      result_.reorder({row, tile}).permute(folding_.row_axis(loops_), rows_.origins, rows_.places);
    if (choices_.stream == 1) result_.stream_stores();
    const int64_t ahead = entries_ahead();
    // A loop that waits for memory gains nothing from a second set of sums.
    if (ahead > 0) choices_.ways = 1;
    register_tile(width);
    if (ahead > 0) sums_.prefetch(folding_.dense, position(), ahead);
  }

  /// A plan, which always says whether to pack, has decided. Otherwise constant sizes do.
  int64_t entries_ahead() const {
    // A term may read the operand elsewhere too, and a step's operand is still in cache.
    if (matrix_.is_blocked() || folding_.term || folding_.lag) return 0;
    if (choices_.ahead || choices_.pack || choices_.ways) return choices_.ahead.value_or(0);
    const int64_t elements = constant_value(folding_.depth() * folding_.width()).value_or(0);
    return cpu_rows::entries_ahead(static_cast<double>(elements), folding_.dense.dtype(), target_);
  }

  /// Squares of one vector's side, which the compiler transposes in registers. Returns their loops.
  std::pair<Axis, Axis> transpose_in_squares(Stage& stage, const Axis& across,
                                             const Axis& along) const {
    // Tails of unknown length are left as loops: unrolled and masked, they are most of the code.
    const auto [across_outer, line] = stage.split(across, lanes_, Tail::kPeel);
    const auto [along_outer, lane] = stage.split(along, lanes_, Tail::kPeel);
    stage.reorder({across_outer, along_outer, line, lane}).unroll(line).vectorize(lane);
    return {across_outer, along_outer};
  }

  /// One tile of sums stays in registers while a row's entries stream past.
  void register_tile(int64_t width) {
    const Axis j = sums_.op().axes().back();
    const Axis position = this->position();
    if (!matrix_.is_blocked()) {
      std::vector<Axis> order = sums_.op().reduce_axes();
      order.push_back(j);
      sums_.reorder(order).vectorize(j);
      // Four vectors or fewer cannot hide the latency of a multiply-add: give every other entry its
      // own.
      const bool is_short =
          std::min(width, constant_value(folding_.width()).value_or(width)) <= 4 * lanes_;
      if (const int64_t ways = choices_.ways.value_or(is_short && !folding_.reducer ? 2 : 1);
          ways > 1) {
        const Axis way = sums_.split(position, ways).second;
        sums_.partial_reduce(way).unroll(way);
      }
      return;
    }
    // The rows of a block share each dense vector. Half the registers hold sums.
    const int64_t height = std::min<int64_t>(matrix_.block_height(), 4);
    const int64_t vectors = target_.vector_registers / 2 / (height == 3 ? 4 : height);
    const auto [rows, columns, row, lane] = sums_.tile(row_in_block(), j, height, vectors * lanes_);
    sums_.reorder({rows, columns, position, sums_.op().reduce_axes()[1], row, lane})
        .unroll(row)
        .vectorize(lane);
    unroll_block_columns();
  }

  void unroll_block_columns() {
    constexpr int kMaxUnrolled = 4;
    sums_.unroll(sums_.split(sums_.op().reduce_axes()[1], kMaxUnrolled).second);
  }

  Schedule& schedule_;
  const Folding& folding_;
  const Rows& rows_;
  const CompressedRows& matrix_;
  const Target& target_;
  RowChoices choices_;
  int64_t bytes_;
  int64_t lanes_;
  Stage sums_;
  Stage result_;
  /// Those of the result before this schedule.
  std::vector<Axis> loops_;
};

}  // namespace

void place_on_cpu(const RowNest& nest, const Placing& placing) {
  RowScheduler(nest, placing).run();
}

}  // namespace tulle::topi::formats
