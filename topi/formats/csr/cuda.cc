// The kernels of folds on CSR and BSR: lanes per row, row by column tile, and segments of long
// rows.
#include <algorithm>

#include "formats/csr/kernel_shape.h"
#include "schedule/choices.h"
#include "schedule/cuda/schedules.h"
#include "schedule/cuda/threads.h"

namespace tulle::topi::formats {
namespace {

constexpr int64_t kMaxUnrolledColumns = 4;

class RowScheduler {
 public:
  RowScheduler(const RowNest& nest, const Placing& placing)
      : nest_(nest),
        placing_(placing),
        schedule_(placing.schedule),
        folding_(laid_out_like(nest.folding(), placing.destination)),
        matrix_(nest.rows().arrays),
        vector_(placing.target.vector_lanes(folding_.type())),
        shape_(choose_shape(folding_, nest.rows(), vector_,
                            overriding(placing.choices, folding_.choices))) {}

  /// Returns the operand's transposed copy, if its producer is to schedule that.
  Tensor run() {
    const Tensor sums = nest_.separate_totals(placing_);
    Stage result = schedule_[placing_.group.result];
    if (folding_.batch_axes > 0) {
      // Adjacent threads read the same entries and adjacent elements.
      schedule_[sums].compute_at(result, cuda::one_thread_each(result, result.op().axes()));
      return {};
    }
    std::vector<Operation> readers{sums.op()};
    Tensor segments;
    if (shape_.segment > 0) {
      segments = schedule_.segment(sums, shape_.segment)[0];
      readers.push_back(schedule_.cache_write(segments, "local")[0].op());
    }
    Tensor copy;
    if (transposes_operand() && is_fed()) {
      copy = schedule_.cache_read(folding_.dense, "global", readers, {1, 0});
    } else if (transposes_operand()) {
      cuda::read_transposed(schedule_, folding_.dense, readers);
    }
    if (segments.defined()) {
      const std::vector<Axis> axes = segments.op().axes();
      in_registers(schedule_[segments], axes[0], axes.back(), schedule_[readers[1]]);
    }

    if (placing_.destination.defined()) {
      result.compute_inline();
      result = schedule_[placing_.destination];
    }
    const Axis row = folding_.row_axis(result.loops());
    const Axis column = folding_.is_vector() ? row : folding_.column_axis(result.loops());
    if (folding_.result_transposed && !shape_.is_narrow() && !matrix_.is_blocked()) {
      through_shared_memory(result, row, column, schedule_[sums]);
    } else {
      in_registers(result, row, column, schedule_[sums]);
    }
    return copy;
  }

 private:
  /// A destination is a transposed copy of the result.
  static Folding laid_out_like(Folding folding, const Tensor& destination) {
    if (destination.defined()) folding.result_transposed = false;
    return folding;
  }

  /// Adjacent lanes must read adjacent columns.
  bool transposes_operand() const { return folding_.dense_transposed && !shape_.is_narrow(); }

  /// Whether the operand is the result of another X·Wᵀ, which can as well write it transposed.
  bool is_fed() const {
    const auto* producer = dynamic_cast<const RowNest*>(placing_.producer);
    return producer != nullptr && producer->folding().batch_axes == 0 &&
           producer->folding().result_transposed;
  }

  // Lanes lie along x. The ways come next, and so are lanes themselves when there is no other.
  LoopKind way_threads() const {
    return shape_.is_narrow() ? LoopKind::kThreadX : LoopKind::kThreadY;
  }
  LoopKind row_threads() const {
    return shape_.is_narrow() || shape_.ways == 1 ? LoopKind::kThreadY : LoopKind::kThreadZ;
  }

  /// The most rows of a block that divide its height and fit one thread.
  int64_t rows_per_thread() const {
    int64_t rows = shape_.is_narrow() ? 1 : std::min(matrix_.block_height(), kMaxRowsPerThread);
    while (matrix_.block_height() % rows != 0) --rows;
    return rows;
  }

  /// Where threads wait for each other, a second body for a tail of unknown length would keep its
  /// sums in memory.
  Tail column_tail() const {
    const bool cooperates = shape_.ways > 1 || shape_.stage != 0;
    return cooperates && !constant_value(folding_.width() % vector_) ? Tail::kGuard : Tail::kMask;
  }

  /// Each thread stores the sums that it holds.
  void in_registers(Stage result, const Axis& row, const Axis& column, Stage sums) {
    const auto [group, own_row] = result.split(row, rows_per_thread(), Tail::kGuard);
    // The last block is stored whole, even if the matrix ends inside it.
    if (matrix_.is_blocked() && rows_per_thread() == matrix_.block_height())
      sums.cover(sums.op().axes()[1]);
    const auto [block, thread] = result.split(group, shape_.rows);
    result.bind(block, LoopKind::kBlockX).bind(thread, row_threads());
    if (shape_.is_narrow()) {
      result.reorder({block, thread, own_row});
      if (!folding_.is_vector()) {
        const auto [tile, own_column] = result.split(column, shape_.columns, Tail::kMask);
        result.reorder({block, tile, thread, own_row, own_column})
            .bind(tile, LoopKind::kBlockY)
            .unroll(own_column);
      }
      sums.compute_at(result, thread);
    } else {
      const auto [vector, element] = result.split(column, vector_, column_tail());
      const auto [tile, lane] = result.split(vector, shape_.lanes);
      if (folding_.result_transposed) {
        result.reorder({block, tile, thread, lane, element, own_row})
            .unroll(element)
            .vectorize(own_row);
      } else {
        result.reorder({block, tile, thread, lane, own_row, element})
            .unroll(own_row)
            .vectorize(element);
      }
      result.bind(tile, LoopKind::kBlockY).bind(lane, LoopKind::kThreadX);
      sums.compute_at(result, lane);
    }
    accumulate(sums, folding_.is_vector() ? Axis() : sums.op().axes().back());
  }

  /// A block makes its tile of sums with lanes across the columns, and stores it with lanes across
  /// the rows, which is how a transposed result lies in memory.
  void through_shared_memory(Stage result, const Axis& row, const Axis& column, Stage sums) {
    const auto [block, own_row] = result.split(row, shape_.rows);
    const auto [tile, own_column] = result.split(column, shape_.lanes * vector_, Tail::kMask);
    result.reorder({block, tile, own_column, own_row})
        .bind(block, LoopKind::kBlockX)
        .bind(tile, LoopKind::kBlockY);
    Axis elements = result.fuse({own_column, own_row});
    for (const auto& [count, threads] : {std::pair(shape_.lanes, LoopKind::kThreadX),
                                         {shape_.ways, way_threads()},
                                         {shape_.rows, row_threads()}}) {
      if (count == 1) continue;
      const auto [outer, inner] = result.split(elements, count, Tail::kGuard);
      result.bind(inner, threads);
      elements = outer;
    }

    const auto [vector, element] = sums.split(sums.op().axes()[1], vector_, column_tail());
    sums.compute_at(result, tile)
        .bind(sums.op().axes()[0], row_threads())
        .bind(vector, LoopKind::kThreadX);
    accumulate(sums, element);
  }

  /// The loops over a row's entries, around the vector `columns` if there is one.
  void accumulate(Stage& sums, const Axis& columns) {
    const bool is_blocked = matrix_.is_blocked();
    const std::vector<Axis> reduced = sums.op().reduce_axes();
    std::vector<Axis> order;
    if (!is_blocked && reduced.size() == 2) sums.unroll(order.emplace_back(reduced[0]));
    Axis position = is_blocked ? reduced[0] : reduced.back();
    if (shape_.stage != 0 && !shape_.is_narrow() && !is_blocked)
      position = stage_entries(sums, position, order);

    // Full chunks have no guards, so all their loads are in flight together.
    const auto [chunk, entry] = sums.split(position, shape_.unroll * shape_.ways,
                                           shape_.unroll > 1 ? Tail::kMask : Tail::kGuard);
    const auto [step, way] = sums.split(entry, shape_.ways);
    sums.unroll(step);
    if (shape_.ways > 1) sums.bind(way, way_threads());
    order.insert(order.end(), {chunk, step, way});
    if (is_blocked) {
      // Under a mask each row loads its own dense vector, and one column's fill the registers.
      const bool loads_per_row = nest_.rows().mask.defined() && !shape_.is_narrow();
      const auto [outer, inner] = sums.split(reduced[1], loads_per_row ? 1 : kMaxUnrolledColumns);
      const Axis row_in_block = sums.op().axes()[1];
      sums.unroll(inner).unroll(row_in_block);
      order.insert(order.end(), {outer, inner, row_in_block});
    }
    if (columns.defined()) sums.vectorize(order.emplace_back(columns));
    sums.reorder(order);
  }

  /// The lanes load one entry each, and then all use them all. Returns the loop over those.
  Axis stage_entries(Stage& sums, const Axis& position, std::vector<Axis>& order) {
    const auto [batch, entry] =
        sums.split(position, std::max<int64_t>(shape_.lanes, Target::kWarpSize), Tail::kMask);
    order.push_back(batch);
    for (const Tensor& array : {matrix_.data(), matrix_.indices()}) {
      const std::vector<Tensor> read = sums.op().inputs();
      if (std::count(read.begin(), read.end(), array) == 0) continue;
      Stage copy = schedule_[schedule_.cache_read(array, "warp", {sums.op()})];
      const auto [step, lane] = copy.split(copy.op().axes()[0], shape_.lanes, Tail::kGuard);
      copy.compute_at(sums, batch).unroll(step).bind(lane, LoopKind::kThreadX);
    }
    return entry;
  }

  const RowNest& nest_;
  const Placing& placing_;
  Schedule& schedule_;
  const Folding folding_;
  const CompressedRows& matrix_;
  int vector_;
  KernelShape shape_;
};

}  // namespace

Tensor place_on_gpu(const RowNest& nest, const Placing& placing) {
  return RowScheduler(nest, placing).run();
}

}  // namespace tulle::topi::formats
