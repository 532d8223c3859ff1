// The loop nest of dense matrix products. Each task packs one panel of the right operand, as wide
// as a register tile, and runs a block of rows past it. A product that encloses other passes gives
// each task all the panels.
#include "schedule/contraction.h"

#include <algorithm>

#include "schedule/cpu/schedules.h"

namespace tulle::topi::cpu {
namespace {

// Enough rows to pay for packing the panel again, and the fewest that nearly do.
constexpr int64_t kTilesPerBlock = 64;
constexpr int64_t kFewestTiles = 12;
// The rows of the usual tile, and the fewest where a call may bring more than is typical.
constexpr int64_t kUsualHeight = 6;
constexpr int64_t kLeastFreeHeight = 3;
// Matrices up to this high take turns at a panel that they share.
constexpr int64_t kFewRows = 32;

/// The sums that stay in registers.
struct Tile {
  int64_t height;
  int64_t width;
};

/// Three quarters of the registers hold sums.
int64_t sum_registers(const Target& target) { return target.vector_registers * 3 / 4; }

Tile choose_tile(const Tensor& sums, const ContractionNest& operands, const Target& target) {
  const std::vector<Axis> axes = sums.op().axes();
  const Axis& rows = axes[axes.size() - 2];
  const int64_t lanes = target.vector_lanes(operands.left.tensor.dtype());
  const int64_t registers = sum_registers(target);
  const bool keeps_panels = operands.right.panel == contraction_panel(sums.dtype(), target);
  const int64_t least = constant_value(rows.end()) ? 1
                        : keeps_panels             ? kUsualHeight
                                                   : kLeastFreeHeight;
  const int64_t row_count = std::max(typical_length(rows), least);
  const int64_t row_vectors = std::max<int64_t>((typical_length(axes.back()) - 1) / lanes + 1, 1);
  const int64_t vectors =
      keeps_panels
          ? operands.right.panel / lanes
          : std::min({row_vectors, registers / std::min(row_count, kUsualHeight), int64_t{4}});
  // Eight rows are as many as have address registers.
  return {std::min({row_count, registers / vectors, int64_t{8}}), vectors * lanes};
}

enum class Part : uint8_t { kPanel, kWholeRows };

/// Copies an operand a vector at a time. Returns its outermost loop within one matrix.
Axis pack(Stage stage, const ContractionOperand& operand, Part part, const Target& target) {
  const std::vector<Axis> axes = stage.op().axes();
  const Axis& row = axes[axes.size() - 2];
  const int64_t lanes = target.vector_lanes(operand.tensor.dtype());
  if (!operand.is_transposed) {
    if (operand.is_copy) {
      stage.vectorize(axes.back());
      return row;
    }
    // Where columns are divided by a multiple of the lanes, each vector has one quotient.
    const auto [vector, lane] = stage.split(axes.back(), lanes, Tail::kMask);
    stage.vectorize(lane);
    if (part == Part::kPanel) stage.unroll(vector);
    return row;
  }
  // Squares are transposed in registers, along the source's rows for the prefetcher.
  const auto [along, line] = stage.split(row, lanes, Tail::kPeel);
  const auto [across, lane] = stage.split(axes.back(), lanes, Tail::kPeel);
  stage.reorder({across, along, line, lane}).unroll(line).vectorize(lane);
  return across;
}

/// The rows of a task that encloses passes. Both their results fit the second cache.
int64_t enclosing_block(const Tensor& left, const Tile& tile, const Target& target) {
  const std::vector<Axis> axes = left.op().axes();
  const int64_t tiles = (typical_length(axes[axes.size() - 2]) - 1) / tile.height + 1;
  const int64_t bytes = 2 * tile.height * typical_length(axes.back()) * left.dtype().bytes();
  const int64_t most = target.l2_bytes / std::max<int64_t>(bytes, 1);
  return std::max(std::min({tiles, most, kTilesPerBlock / 2}), kFewestTiles) * tile.height;
}

void place_enclosed(const Placing& placing, const Stage& result, const Axis& task) {
  Schedule& schedule = placing.schedule;
  for (const FusedGroup& group : placing.group.enclosed) {
    if (group.product.defined()) {
      nest_of(group.product.op(), placing.target)
          ->place({schedule, group, placing.target, placing.choices});
    } else {
      schedule_dense(schedule, group, placing.target);
    }
    schedule[group.result].compute_at(result, task);
  }
}

}  // namespace

int64_t contraction_panel(DataType type, const Target& target) {
  return std::min<int64_t>(sum_registers(target) / kUsualHeight, 4) * target.vector_lanes(type);
}

void schedule_contraction(const Placing& placing, Stage sums, const ContractionNest& operands) {
  const FusedGroup& group = placing.group;
  const Target& target = placing.target;
  Stage result = placing.result();
  std::vector<Axis> batch = result.loops();
  const Axis columns = batch.back();
  const Axis rows = batch[batch.size() - 2];
  batch.resize(batch.size() - 2);
  const std::vector<Axis> own = sums.op().axes();
  const Axis& row = own[own.size() - 2];
  const Tile size = choose_tile(sums.op().outputs()[0], operands, target);
  const bool is_packed = operands.right.panel == size.width;

  const auto [panel, j] = result.split(columns, size.width, Tail::kMask);
  Axis block;
  Axis own_rows = rows;
  if (!group.enclosed.empty()) {
    const int64_t length = enclosing_block(operands.left.tensor, size, target);
    std::tie(block, own_rows) = result.split(rows, length, Tail::kGuard);
  }
  auto [tile, i] = result.split(own_rows, size.height, Tail::kPeel);
  result.reorder({panel, tile, i, j}).vectorize(j);
  // The loop over panels, and that which has all the panels for some rows, if there is one.
  Axis each_panel = panel;
  Axis all_panels;
  if (group.is_enclosed) {
    all_panels = batch.back();
  } else if (block.defined()) {
    batch.push_back(block);
    all_panels = result.fuse(batch);
    result.parallel(all_panels);
    place_enclosed(placing, result, all_panels);
  } else if (is_packed && typical_length(row) <= kFewRows) {
    batch.insert(batch.begin(), panel);
    result.reorder(batch).parallel(panel);
  } else {
    std::tie(block, tile) = result.split(tile, kTilesPerBlock, Tail::kGuard);
    batch.insert(batch.end(), {block, panel});
    each_panel = result.reorder({block, panel}).fuse(batch);
    result.parallel(each_panel);
  }

  sums.compute_at(result, tile);
  sums.reorder({sums.op().reduce_axes()[0], row, own.back()}).unroll(row).vectorize(own.back());

  const auto is_plain = [](const ContractionOperand& x) { return x.is_copy && !x.is_transposed; };
  Stage right = placing.schedule[operands.right.tensor];
  if (is_packed || (is_plain(operands.right) && typical_length(row) <= size.height)) {
    right.compute_inline();
  } else {
    pack(right.compute_at(result, each_panel), operands.right, Part::kPanel, target);
  }
  Stage left = placing.schedule[operands.left.tensor];
  if (typical_length(own.back()) <= size.width || is_plain(operands.left)) {
    left.compute_inline();
  } else if (all_panels.defined()) {
    pack(left.compute_at(result, all_panels), operands.left, Part::kWholeRows, target);
  } else {
    std::vector<Axis> outer(left.op().axes().begin(), left.op().axes().end() - 2);
    outer.push_back(pack(left, operands.left, Part::kWholeRows, target));
    left.parallel(left.fuse(outer));
  }
}

}  // namespace tulle::topi::cpu
