// The loop nests of stages that lie in tiles, or unpack them. Vectors run across tokens, and the
// tile is the outermost loop, so a thread keeps the tokens that it had in the product before.
#include "schedule/tiles.h"

#include <algorithm>
#include <numeric>

#include "shapes.h"

namespace tulle::topi::cpu {
namespace {

// The rows of a tile that a task copies or computes. They stay in the nearest cache.
constexpr int64_t kRowsPerTask = 64;
// So many sums hide the latency of an addition, and still fit the registers if they are widened.
constexpr int64_t kMostVectors = 4;
constexpr int64_t kLargestSquare = 16;

/// The tokens of a vector. They divide a tile, whatever the type of the stage is.
int64_t lanes_for(const Stage& stage, int64_t width, const Target& target) {
  const DataType type = working_type(stage.op().outputs()[0].dtype());
  return std::gcd(std::min<int64_t>(target.vector_lanes(type), kLargestSquare), width);
}

/// Puts `outer` first, and the tokens inside any reduction.
void across_tokens(Stage& stage, std::vector<Axis> outer, const Axis& tokens) {
  const Operation& op = stage.op();
  outer.insert(outer.end(), op.axes().begin() + 1, op.axes().end() - 1);
  outer.insert(outer.end(), op.reduce_axes().begin(), op.reduce_axes().end());
  outer.push_back(tokens);
  stage.reorder(outer).vectorize(tokens);
}

/// Each task takes a few vectors of tokens through all the stages.
void pipeline(Schedule& schedule, const FusedGroup& group, int64_t width, const Target& target) {
  Stage result = schedule[group.result];
  const int64_t lanes = std::gcd<int64_t>(target.vector_lanes(DataType::floating(32)), width);
  int64_t vectors = kMostVectors;
  while (width / lanes % vectors != 0) --vectors;
  const Axis tile = result.op().axes()[0];
  const auto [part, token] = result.split(result.op().axes().back(), vectors * lanes);
  across_tokens(result, {tile, part}, token);
  const Axis task = result.fuse({tile, part});
  result.parallel(task);
  for (const FusedStage& member : group.members) {
    Stage stage = schedule[member.tensor];
    across_tokens(stage.compute_at(result, task), {}, stage.op().axes().back());
  }
}

}  // namespace

void schedule_in_tiles(Schedule& schedule, const FusedGroup& group, const Target& target) {
  Stage result = schedule[group.result];
  std::vector<Axis> tasks = result.op().axes();
  const int64_t width = *constant_value(tasks.back().end());
  if (!group.members.empty() || !result.op().reduce_axes().empty() || tasks.size() == 2)
    return pipeline(schedule, group, width, target);

  const int64_t lanes = lanes_for(result, width, target);
  const auto [vector, lane] = result.split(tasks.back(), lanes);
  tasks.pop_back();
  const auto [block, row] = result.split(tasks.back(), kRowsPerTask, Tail::kGuard);
  tasks.back() = block;
  if (group.stage.transposed_axis >= 0) {
    const auto [square, line] = result.split(row, lanes, Tail::kPeel);
    result.reorder({vector, square, line, lane}).unroll(line);
  }
  result.vectorize(lane).parallel(result.fuse(tasks));
}

SharedNest unpacking_nest(const std::vector<int>& axes, int64_t width) {
  return make_nest({}, [=](const Placing& placing) {
    Stage result = placing.result();
    std::vector<Axis> tokens;
    std::vector<Axis> tasks;
    Axis along;  // The last axis that is longer than 1, unless it is that of the tokens.
    for (int d = 0; d < placing.group.result.rank(); ++d) {
      const Axis axis = result.op().axes()[d];
      const bool is_token = std::count(axes.begin(), axes.end(), d) != 0;
      (is_token ? tokens : tasks).push_back(axis);
      if (!is_one(axis.end())) along = is_token ? Axis() : axis;
    }
    std::vector<Axis> order = tokens;
    order.insert(order.end(), tasks.begin(), tasks.end());
    const auto [tile, token] =
        result.split(result.reorder(order).fuse(tokens), width, Tail::kGuard);
    const int64_t lanes = lanes_for(result, width, placing.target);
    std::vector<Axis> inner;
    if (along.defined()) {
      const auto [block, rows] = result.split(along, kRowsPerTask, Tail::kGuard);
      const auto [square, row] = result.split(rows, lanes, Tail::kPeel);
      const auto [lines, line] = result.split(token, lanes, Tail::kPeel);
      const auto is_along = [&](const Axis& axis) { return axis.same_as(along); };
      std::replace_if(tasks.begin(), tasks.end(), is_along, block);
      result.unroll(line);
      inner = {lines, square, line, row};
    } else {
      const auto [vector, lane] = result.split(token, lanes, Tail::kMask);
      inner = {vector, lane};
    }
    tasks.insert(tasks.begin(), tile);
    order = tasks;
    order.insert(order.end(), inner.begin(), inner.end());
    result.reorder(order).vectorize(inner.back()).parallel(result.fuse(tasks));
  });
}

}  // namespace tulle::topi::cpu
