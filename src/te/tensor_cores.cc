// Stage::tensor_cores.
#include <algorithm>

#include "te/schedule_node.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

/// Whether `factor` may differ between the iterations of `loop`.
bool follows(const te::StageNode& stage, const Expr& factor, const Axis& loop) {
  const std::vector<Axis> used = te::axes_in(factor);
  return std::any_of(used.begin(), used.end(),
                     [&](const Axis& axis) { return te::contains(stage.loops_of(axis), loop); });
}

void require_tile(const te::StageNode& stage, const std::vector<Axis>& tile) {
  for (size_t d = 0; d < tile.size(); ++d) {
    const Axis& loop = tile[d];
    if (stage.loop_position(loop, "tensor_cores") + tile.size() < stage.loops.size() ||
        loop.is_reduction() != (d == 2)) {
      throw ScheduleError("the innermost loops of stage ", stage.name(),
                          " must be the two output axes and the reduction axis that are given (its "
                          "loops: ",
                          te::names_of(stage.loops), ")");
    }
    const Expr extent = stage.full_extent(loop);
    const int64_t length = constant_value(extent).value_or(0);
    if (d == 1 ? length <= 0 || length % 8 != 0 : length != 16) {
      throw ScheduleError("the loop ", loop, " of stage ", stage.name(), " must have ",
                          d == 1 ? "a constant multiple of 8" : "16", " iterations, but has ",
                          extent);
    }
  }
}

}  // namespace

std::vector<Expr> te::short_factors(const Operation& op) {
  const ir::Reduce* reduction = op->reduction();
  if (reduction == nullptr || op.outputs().size() != 1 || !is_sum(*reduction->combiner) ||
      !ir::is_integer(reduction->where(), 1)) {
    return {};
  }
  const Expr term = reduction->values()[0];
  if (term.type() != DataType::floating(32) || ir::as_binary(term, ir::BinaryOp::kMul) == nullptr)
    return {};
  std::vector<Expr> factors;
  for (const Expr& wide : term->args) {
    if (ir::as<ir::Cast>(wide) == nullptr) return {};
    const DataType type = factors.emplace_back(wide->args[0]).type();
    if (!type.is_float() || type.bits != 16 || type != factors[0].type()) return {};
  }
  return factors;
}

Stage& Stage::tensor_cores(const Axis& rows, const Axis& columns, const Axis& terms) {
  const te::StageNode before = *node_;
  try {
    const std::vector<Expr> factors = te::short_factors(op());
    if (factors.empty()) {
      throw ScheduleError("stage ", node_->name(),
                          " must be a sum, without a condition, of products of two float16 or two "
                          "bfloat16 values that are each cast to float32");
    }
    require_tile(*node_, {rows, columns, terms});
    te::TileLoops tiles{rows, columns, terms};
    tiles.left = follows(*node_, factors[0], columns) || follows(*node_, factors[1], rows) ? 1 : 0;
    if (follows(*node_, factors[tiles.left], columns) ||
        follows(*node_, factors[1 - tiles.left], rows)) {
      throw ScheduleError("in stage ", node_->name(), " one factor must not depend on ", columns,
                          ", and the other not on ", rows);
    }
    const auto [half, group] = split(rows, 8, Tail::kGuard);
    const auto [tile, column] = split(columns, 8, Tail::kGuard);
    const auto [member, pair] = split(column, 2, Tail::kGuard);
    const auto [quarter, term] = split(terms, 4, Tail::kGuard);
    reorder({group, member, tile, half, pair, quarter, term});
    tiles.lane = fuse({group, member});
    bind(tiles.lane, LoopKind::kThreadX).unroll(tile).unroll(half).unroll(pair).unroll(quarter);
    // Its iterations only fetch factors, and so share no accumulator.
    node_->options[term].kind = LoopKind::kVectorized;
    std::tie(tiles.tile, tiles.half, tiles.pair, tiles.quarter, tiles.term) =
        std::tuple(tile, half, pair, quarter, term);
    node_->tiles = tiles;
    return *this;
  } catch (const ScheduleError& error) {
    *node_ = before;
    throw ScheduleError("tensor_cores: ", error.what());
  }
}

}  // namespace tulle
