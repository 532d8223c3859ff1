// The loop nests of sparse products. docs/benchmarks.md has what they reach.
#include "ops/product.h"

#include <algorithm>

#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::cpu {
namespace {

// The row of a packed panel. Narrow panels stay closer to the core, which matters more than the
// second reading of the matrix that they cost.
constexpr int64_t kPanelRowBytes = 128;
// Long enough that adding up the segments costs nothing.
constexpr int64_t kSegmentLength = 4096;
// The rows that are summed before their tile is transposed into the result.
constexpr int64_t kRowsPerTranspose = 32;

class ProductScheduler {
 public:
  ProductScheduler(Schedule& schedule, const FusedGroup& group, const Target& target,
                   const Choices& choices)
      : schedule_(schedule),
        product_(*as_product(group.product.op())),
        matrix_(product_.matrix),
        target_(target),
        choices_(overriding(choices, product_.choices)),
        bytes_(group.product.dtype().bytes()),
        lanes_(target.vector_lanes(group.product.dtype())),
        sums_(schedule[separate_sums(schedule, group)]),
        result_(schedule[group.result]),
        loops_(result_.loops()) {}

  void run() {
    const int64_t segment =
        choice(choices_, "segment", product_.segmented ? kSegmentLength : 0, 0, 1 << 20);
    if (matrix_.is_blocked()) sums_.cover(sums_.op().axes()[1]);
    if (segment > 0 && !matrix_.is_blocked() && !product_.dense_transposed) cut_long_rows(segment);
    if (constant_value(product_.width()) == 1) return one_column();
    const Axis column = product_.column_axis(loops_);
    if (product_.dense_transposed || choice(choices_, "pack", worth_packing() ? 1 : 0, 0, 1) != 0)
      return packed(column);
    in_place(column);
  }

 private:
  /// As many threads as the work is worth.
  Expr threads() const {
    return threads_for((product_.entries() + 2 * matrix_.block_rows()) *
                       ceil_div(product_.width(), lanes_));
  }

  /// The far parts of a giant row are summed first, by all threads.
  void cut_long_rows(int64_t length) {
    Stage segments = schedule_[schedule_.segment(sums_.op().outputs()[0], length)[0]];
    sums_.unroll(sums_.op().reduce_axes()[0]);
    const std::vector<Axis> axes = segments.op().axes();
    const Axis position = segments.op().reduce_axes()[0];
    segments.parallel(axes[0]);
    if (product_.is_vector()) {
      const Axis lane = segments.split(position, 8, Tail::kPeel).second;
      segments.partial_reduce(lane).vectorize(lane);
    } else {
      const auto [tile, j] = segments.split(axes[1], 8 * lanes_, Tail::kHalve);
      segments.reorder({tile, position, j}).vectorize(j);
    }
  }

  /// The ragged axis of the sums.
  Axis position() const {
    return sums_.op().reduce_axes()[matrix_.is_blocked() ? 0 : sums_.op().reduce_axes().size() - 1];
  }

  /// Deals out groups of whole block rows, `size` rows or just over. Returns {part, group, row}.
  std::array<Axis, 3> deal_rows(int64_t size, const Expr& parts) {
    const int64_t block_rows = (size + matrix_.block_height() - 1) / matrix_.block_height();
    const auto [group, row] =
        result_.split(product_.row_axis(loops_), block_rows * matrix_.block_height());
    const Expr first = min(group * block_rows, matrix_.block_rows());
    const auto [part, item] = result_.balance(group, matrix_.cost_before(first), parts);
    return {part, item, row};
  }

  /// With one column there is nothing to reuse, so the vectors run along the matrix.
  void one_column() {
    const auto [part, group, row] = deal_rows(1, threads());
    result_.reorder({part, group, row}).parallel(part);
    sums_.compute_at(result_, group);
    const Axis position = this->position();
    if (matrix_.is_blocked()) {
      const Axis row_in_block = sums_.op().axes()[1];
      sums_.reorder({position, sums_.op().reduce_axes()[1], row_in_block}).vectorize(row_in_block);
      return unroll_block_columns();
    }
    // Each row pays for its tail and for merging the lanes, so short rows get few lanes or none.
    const int64_t mean = product_.mean_row_length().value_or(16);
    const int64_t ways = choice(choices_, "ways", mean < 6 ? 1 : mean < 100 ? 4 : 8, 1, 64);
    const int64_t lanes = choice(choices_, "lanes", ways, 1, 64);
    if (lanes == 1) {
      const Axis way = sums_.split(position, 2).second;
      sums_.partial_reduce(way).unroll(way);
    } else {
      const Axis lane = sums_.split(position, lanes, Tail::kPeel).second;
      sums_.partial_reduce(lane).vectorize(lane);
    }
  }

  /// Whether a panel of the dense operand stays in cache, and is read often enough to pay.
  bool worth_packing() const {
    const std::optional<int64_t> depth = constant_value(product_.depth());
    const std::optional<int64_t> width = constant_value(product_.width());
    const std::optional<int64_t> entries = constant_value(product_.entries());
    return depth && width && entries && *width * bytes_ > kPanelRowBytes &&
           *depth <= 2 * target_.l2_bytes / kPanelRowBytes && *entries / 32 >= *depth;
  }

  /// Each task copies one tile of the dense operand to a panel, and runs a range of rows past it.
  void packed(const Axis& column) {
    // The rows of a block need more vectors to share.
    const int64_t width = kPanelRowBytes / bytes_ * (matrix_.is_blocked() ? 2 : 1);
    const Expr tiles = ceil_div(product_.width(), width);
    // Rows are shared out only if the tiles alone do not keep the threads equally busy.
    const Expr even = product_.width() % (width * threads()) == 0 || tiles >= 8 * threads();
    const auto [tile, j] = result_.split(column, width, Tail::kHalve);
    const auto [part, group, row] =
        deal_rows(product_.result_transposed ? kRowsPerTranspose : 1, select(even, 1, threads()));
    // With the part outermost, a thread that takes adjacent tasks gets every tile of its rows.
    result_.reorder({part, tile, group, row, j});
    const Axis task = result_.fuse({part, tile});
    result_.parallel(task);
    if (product_.result_transposed) {
      transpose_in_squares(result_, j, row);
    } else {
      result_.vectorize(j);
    }
    sums_.compute_at(result_, group);

    const std::vector<int> order =
        product_.dense_transposed ? std::vector{1, 0} : std::vector<int>();
    Stage panel = schedule_[schedule_.cache_read(product_.dense, "local", {sums_.op()}, order)];
    std::vector<Axis> axes = panel.op().axes();
    if (choice(choices_, "shared", 0, 0, 1) != 0) {
      const auto [range, inner] = panel.split(axes[0], kSharedPackRows, Tail::kGuard);
      panel.parallel(range);
      axes[0] = inner;
    } else {
      panel.compute_at(result_, task);
    }
    if (product_.dense_transposed) {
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
    const int64_t width = choice(choices_, "vectors", 8, 1, 16) * lanes_;
    const auto [tile, j] = result_.split(column, width, Tail::kHalve);
    // More parts than threads, since cache misses make equal work take unequal time.
    const auto [part, group, row] = deal_rows(1, select(threads() == 1, 1, 4 * threads()));
    result_.reorder({part, group, tile, row, j}).parallel(part).vectorize(j);
    sums_.compute_at(result_, tile);
    register_tile(width);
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
          std::min(width, constant_value(product_.width()).value_or(width)) <= 4 * lanes_;
      if (const int64_t ways = choice(choices_, "ways", is_short ? 2 : 1, 1, 64); ways > 1) {
        const Axis way = sums_.split(position, ways).second;
        sums_.partial_reduce(way).unroll(way);
      }
      return;
    }
    // The rows of a block share each dense vector. Half the registers hold sums.
    const int64_t height = std::min<int64_t>(matrix_.block_height(), 4);
    const int64_t vectors = target_.vector_registers / 2 / (height == 3 ? 4 : height);
    const auto [rows, columns, row, lane] =
        sums_.tile(sums_.op().axes()[1], j, height, vectors * lanes_);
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
  const Product product_;
  const CompressedRows& matrix_;
  const Target& target_;
  const Choices choices_;
  int64_t bytes_;
  int64_t lanes_;
  Stage sums_;
  Stage result_;
  /// Those of the result before this schedule.
  std::vector<Axis> loops_;
};

}  // namespace

void schedule_product(Schedule& schedule, const FusedGroup& group, const Target& target,
                      const Choices& choices) {
  const layouts::InspectedProduct* inspected = layouts::as_inspected_product(group.product.op());
  if (inspected == nullptr) return ProductScheduler(schedule, group, target, choices).run();
  if (group.product != group.result) schedule[group.product].compute_inline();
  if (const auto* panels = std::get_if<layouts::PanelProduct>(&inspected->parts))
    return schedule_panels(schedule, group.result, *panels, target,
                           overriding(choices, panels->choices));
  schedule_sliced(schedule, group.result, std::get<layouts::SlicedProduct>(inspected->parts));
}

}  // namespace tulle::topi::cpu
