// The kernel of dense matrix products. A block computes one tile of the result, from slices of both
// operands in shared memory, and each thread keeps a small tile in registers.
#include "schedule/contraction.h"

#include <numeric>

namespace tulle::topi::cuda {
namespace {

constexpr int64_t kSliceDepth = 16;

/// How a block covers one side of its tile.
struct Side {
  explicit Side(const Axis& axis) {
    const int64_t length = typical_length(axis);
    while (threads > 4 && threads / 2 >= length) threads /= 2;
    while (elements > 1 && threads * elements / 2 >= length) elements /= 2;
  }

  int64_t tile() const { return threads * elements; }

  int64_t threads = 16;
  int64_t elements = 4;  ///< Of each thread.
};

/// `operand`, with zeros up to `length` along the axis that is `from_last` from its last.
ContractionOperand lengthened(ContractionOperand operand, int from_last, const Expr& length) {
  const Tensor source = operand.tensor;
  const int d = source.rank() - 1 - from_last;
  Shape shape = source.shape();
  shape[d] = length;
  const auto element = [&](const std::vector<Expr>& at) {
    return select(at[d] < source.shape()[d], source(at), constant(source.dtype(), 0));
  };
  operand.tensor = compute(shape, element, source.name() + ".whole");
  return operand;
}

/// `product` as a corner of one with the shape `whole`.
Tensor as_corner(const Tensor& product, const ContractionNest& given, const Shape& whole) {
  const auto operands = std::make_shared<const ContractionNest>(
      lengthened(given.left, 1, whole[whole.size() - 2]), lengthened(given.right, 0, whole.back()),
      given.element);
  const std::vector<Tensor> sources{given.left.tensor, given.right.tensor};
  const auto element = [&](const std::vector<Expr>& at) {
    return given.element(operands->left.tensor, operands->right.tensor, at);
  };
  const Tensor sums = compute(whole, element, product.name() + ".whole");
  const auto place = [=](const Placing& placing) {
    for (const Tensor& source : sources) placing.schedule[source].compute_inline();
    schedule_contraction(placing.schedule, placing.result(), placing.schedule[sums], *operands);
  };
  const SharedNest nest = make_nest(
      {sums, operands->left.tensor, operands->right.tensor, sources[0], sources[1]}, place);
  return compute(
      product.shape(), [&](const std::vector<Expr>& at) { return sums(at); },
      with_nest(product.name(), nest));
}

}  // namespace

Restatements in_whole_tiles(const Schedule& schedule) {
  Restatements found;
  for (const Stage& stage : schedule.stages()) {
    const auto* nest = dynamic_cast<const ContractionNest*>(nest_of(stage.op(), {}));
    if (nest == nullptr) continue;
    const Tensor product = stage.op().outputs()[0];
    Shape whole = product.shape();
    bool has_tail = false;
    for (size_t d = whole.size() - 2; d < whole.size(); ++d) {
      const int64_t tile = Side(stage.op().axes()[d]).tile();
      has_tail |= constant_value(whole[d] % tile) != 0;
      whole[d] = ceil_div(whole[d], tile) * tile;
    }
    if (has_tail) found.emplace_back(product, as_corner(product, *nest, whole));
  }
  return found;
}

void schedule_contraction(Schedule& schedule, Stage result, Stage sums,
                          const ContractionNest& operands) {
  std::vector<Axis> blocks = result.op().axes();
  const Axis columns = blocks.back();
  const Axis rows = blocks[blocks.size() - 2];
  blocks.resize(blocks.size() - 2);
  const Side down(rows);
  const Side across(columns);

  // Both slices have the depth outermost, so that a thread's elements are adjacent.
  std::vector<int> order(operands.left.tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  const Tensor right = schedule.cache_read(operands.right.tensor, "shared", {sums.op()}, order);
  std::swap(order.back(), order[order.size() - 2]);
  const Tensor left = schedule.cache_read(operands.left.tensor, "shared", {sums.op()}, order);
  schedule[operands.left.tensor].compute_inline();
  schedule[operands.right.tensor].compute_inline();

  const auto [block_y, rows_in_block] = result.split(rows, down.tile(), Tail::kGuard);
  const auto [block_x, columns_in_block] = result.split(columns, across.tile(), Tail::kGuard);
  const auto [y, i] = result.split(rows_in_block, down.elements, Tail::kGuard);
  const auto [x, j] = result.split(columns_in_block, across.elements, Tail::kGuard);
  result.reorder({block_y, block_x, y, x, i, j}).unroll(i).vectorize(j);
  blocks.push_back(block_y);
  result.bind(result.fuse(blocks), LoopKind::kBlockX).bind(block_x, LoopKind::kBlockY);
  result.bind(y, LoopKind::kThreadY).bind(x, LoopKind::kThreadX);

  const std::vector<Axis> own = sums.op().axes();
  const Axis& row = own[own.size() - 2];
  sums.compute_at(result, x);
  const auto [slice, k] = sums.split(sums.op().reduce_axes()[0], kSliceDepth, Tail::kPeel);
  sums.reorder({slice, k, row, own.back()}).unroll(k).unroll(row).vectorize(own.back());

  // Adjacent threads load adjacent elements.
  const auto fill = [&, slice = slice](const Tensor& shared, bool along_depth) {
    Stage stage = schedule[shared];
    const std::vector<Axis> axes = stage.op().axes();
    const Axis& depth = axes[axes.size() - 2];
    stage.compute_at(sums, slice);
    const auto [slow, thread_y] =
        stage.split(along_depth ? axes.back() : depth, down.threads, Tail::kGuard);
    const auto [fast, thread_x] =
        stage.split(along_depth ? depth : axes.back(), across.threads, Tail::kGuard);
    stage.reorder({slow, fast, thread_y, thread_x}).unroll(slow).unroll(fast);
    stage.bind(thread_y, LoopKind::kThreadY).bind(thread_x, LoopKind::kThreadX);
  };
  fill(left, !operands.left.is_transposed);
  fill(right, operands.right.is_transposed);
}

}  // namespace tulle::topi::cuda
