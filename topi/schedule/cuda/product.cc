// The kernels of sparse products: lanes per row, row by column tile, and segments of long rows.
#include <algorithm>

#include "schedule/choices.h"
#include "schedule/cuda/kernel_shape.h"
#include "schedule/cuda/schedules.h"
#include "schedule/layers.h"

namespace tulle::topi::cuda {
namespace {

constexpr int64_t kMaxUnrolledColumns = 4;

class ProductScheduler {
 public:
  /// If `destination` is defined, it is a transposed copy of the result, and is all that is stored.
  ProductScheduler(Schedule& schedule, const FusedGroup& group, const Target& target,
                   const Choices& choices, const Tensor& destination = {})
      : schedule_(schedule),
        group_(group),
        destination_(destination.defined() ? destination : group.result),
        product_(laid_out_like(group, destination)),
        vector_(target.vector_lanes(group.product.dtype())),
        shape_(choose_shape(product_, vector_, overriding(choices, product_.choices))) {}

  /// Adjacent lanes must read adjacent columns.
  bool transposes_operand() const { return product_.dense_transposed && !shape_.is_narrow(); }

  /// With `leaves_copy`, it returns the operand's transposed copy, for its producer to schedule.
  Tensor run(bool leaves_copy = false) {
    const Tensor sums = separate_sums(schedule_, group_);
    std::vector<Operation> readers{sums.op()};
    Tensor segments;
    if (shape_.segment > 0) {
      segments = schedule_.segment(sums, shape_.segment)[0];
      readers.push_back(schedule_.cache_write(segments, "local")[0].op());
    }
    Tensor copy;
    if (leaves_copy) {
      copy = schedule_.cache_read(product_.dense, "global", readers, {1, 0});
    } else if (transposes_operand()) {
      read_transposed(schedule_, product_.dense, readers);
    }
    if (segments.defined()) {
      const std::vector<Axis> axes = segments.op().axes();
      in_registers(schedule_[segments], axes[0], axes.back(), schedule_[readers[1]]);
    }

    if (destination_ != group_.result) schedule_[group_.result].compute_inline();
    Stage result = schedule_[destination_];
    const Axis row = product_.row_axis(result.loops());
    const Axis column = product_.is_vector() ? row : product_.column_axis(result.loops());
    if (product_.result_transposed && !shape_.is_narrow() && !product_.matrix.is_blocked()) {
      through_shared_memory(result, row, column, schedule_[sums]);
    } else {
      in_registers(result, row, column, schedule_[sums]);
    }
    return copy;
  }

 private:
  static Product laid_out_like(const FusedGroup& group, const Tensor& destination) {
    Product product = *as_product(group.product.op());
    if (destination.defined()) product.result_transposed = false;
    return product;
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
    int64_t rows =
        shape_.is_narrow() ? 1 : std::min(product_.matrix.block_height(), kMaxRowsPerThread);
    while (product_.matrix.block_height() % rows != 0) --rows;
    return rows;
  }

  /// Where threads wait for each other, a second body for a tail of unknown length would keep its
  /// sums in memory.
  Tail column_tail() const {
    const bool cooperates = shape_.ways > 1 || shape_.stage != 0;
    return cooperates && !constant_value(product_.width() % vector_) ? Tail::kGuard : Tail::kMask;
  }

  /// Each thread stores the sums that it holds.
  void in_registers(Stage result, const Axis& row, const Axis& column, Stage sums) {
    const auto [group, own_row] = result.split(row, rows_per_thread(), Tail::kGuard);
    // The last block is stored whole, even if the matrix ends inside it.
    if (product_.matrix.is_blocked() && rows_per_thread() == product_.matrix.block_height())
      sums.cover(sums.op().axes()[1]);
    const auto [block, thread] = result.split(group, shape_.rows);
    result.bind(block, LoopKind::kBlockX).bind(thread, row_threads());
    if (shape_.is_narrow()) {
      result.reorder({block, thread, own_row});
      if (!product_.is_vector()) {
        const auto [tile, own_column] = result.split(column, shape_.columns, Tail::kMask);
        result.reorder({block, tile, thread, own_row, own_column})
            .bind(tile, LoopKind::kBlockY)
            .unroll(own_column);
      }
      sums.compute_at(result, thread);
    } else {
      const auto [vector, element] = result.split(column, vector_, column_tail());
      const auto [tile, lane] = result.split(vector, shape_.lanes);
      if (product_.result_transposed) {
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
    accumulate(sums, product_.is_vector() ? Axis() : sums.op().axes().back());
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
    const bool is_blocked = product_.matrix.is_blocked();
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
      const bool loads_per_row = product_.mask.defined() && !shape_.is_narrow();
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
        sums.split(position, std::max<int64_t>(shape_.lanes, Target::kWarpSize), Tail::kGuard);
    order.push_back(batch);
    for (const Tensor& array : {product_.matrix.data(), product_.matrix.indices()}) {
      Stage copy = schedule_[schedule_.cache_read(array, "warp", {sums.op()})];
      const auto [step, lane] = copy.split(copy.op().axes()[0], shape_.lanes, Tail::kGuard);
      copy.compute_at(sums, batch).unroll(step).bind(lane, LoopKind::kThreadX);
    }
    return entry;
  }

  Schedule& schedule_;
  const FusedGroup& group_;
  Tensor destination_;
  const Product product_;
  int vector_;
  KernelShape shape_;
};

}  // namespace

void schedule_product(Schedule& schedule, const FusedGroup& group, const Target& target,
                      const Choices& choices) {
  ProductScheduler(schedule, group, target, choices).run();
}

std::vector<FusedGroup> chain_layers(Schedule& schedule, const std::vector<FusedGroup>& groups,
                                     const std::vector<Tensor>& outputs, const Target& target,
                                     const Choices& choices) {
  const auto product_of = [](const FusedGroup& group) {
    return group.product.defined() ? as_product(group.product.op()) : nullptr;
  };
  std::vector<FusedGroup> rest;
  std::vector<Tensor> destinations(groups.size());
  // Consumers first, since each makes the stage that its producer writes.
  for (size_t i = groups.size(); i-- > 0;) {
    const Product* product = product_of(groups[i]);
    const auto feeds = [&](const FusedGroup& other) {
      return product != nullptr && other.result == product->dense && product_of(other) != nullptr &&
             product_of(other)->result_transposed && has_one_reader(other, schedule, outputs);
    };
    const auto previous = std::find_if(groups.begin(), groups.end(), feeds);
    if (previous == groups.end() && !destinations[i].defined()) {
      rest.push_back(groups[i]);
      continue;
    }
    ProductScheduler scheduler(schedule, groups[i], target, choices, destinations[i]);
    const bool is_fed = previous != groups.end() && scheduler.transposes_operand();
    const Tensor copy = scheduler.run(is_fed);
    if (is_fed) destinations[previous - groups.begin()] = copy;
  }
  return {rest.rbegin(), rest.rend()};
}

}  // namespace tulle::topi::cuda
