// The primitives that rearrange one stage's loops, or place the stage.
#include <algorithm>
#include <utility>

#include "ir/analyzer.h"
#include "te/reducer_laws.h"
#include "te/schedule_node.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

using te::StageNode;

// Beyond this, products of factors could overflow a size.
constexpr int64_t kMaxCount = int64_t{1} << 40;

void require_compute(const StageNode& stage, const char* primitive) {
  if (stage.op.kind() != Operation::Kind::kCompute) {
    throw ScheduleError(primitive, ": stage ", stage.name(),
                        " is not a compute, and cannot be scheduled");
  }
}

int loop_position(const StageNode& stage, const Axis& axis, const char* primitive) {
  require_compute(stage, primitive);
  return stage.loop_position(axis, primitive);
}

/// The position of a loop that is about to be replaced, which would lose whatever refers to it.
int replaceable_position(const te::ScheduleNode& schedule, const StageNode& stage, const Axis& axis,
                         const char* primitive) {
  const int position = loop_position(stage, axis, primitive);
  const bool hosts = std::any_of(
      schedule.stages.begin(), schedule.stages.end(),
      [&](const auto& other) { return other->host == &stage && other->host_axis.same_as(axis); });
  if (hosts || !stage.options_of(axis).is_default()) {
    throw ScheduleError(primitive, ": the loop ", axis, " of stage ", stage.name(),
                        hosts ? " has a stage computed at it" : " is already annotated", "; call ",
                        primitive, " first");
  }
  return position;
}

Axis derived_axis(const std::string& name, const Axis& like) {
  return Axis(ir::Variable::make_axis(name, ir::as<ir::Variable>(like)->role));
}

/// A factor or number of parts: at least 1, and fixed for the whole call.
Expr checked_count(const Expr& count, const char* primitive, const char* what) {
  if (!count.type().is_integer() || count->reads_memory || !te::axes_in(count).empty()) {
    throw ScheduleError(primitive, ": ", what,
                        " must be an integer made of constants and vars, but is ", count);
  }
  const std::optional<int64_t> value = constant_value(count);
  if (value && (*value < 1 || *value > kMaxCount)) {
    throw ScheduleError(primitive, ": ", what, " must be positive and at most 2^40, but is ",
                        *value);
  }
  return ir::Analyzer().simplify(max(to_index(count), 1));
}

void check_dependencies(const StageNode& stage, const std::vector<Axis>& loops,
                        const char* primitive) {
  for (size_t position = 0; position < loops.size(); ++position) {
    for (const Axis& needed : stage.dependencies_of(loops[position])) {
      for (const Axis& loop : stage.loops_of(needed)) {
        if (te::position_of(loops, loop) >= static_cast<int>(position)) {
          throw ScheduleError(primitive, ": in stage ", stage.name(), " the bounds of ",
                              loops[position], " depend on ", loop, ", which must stay outside it");
        }
      }
    }
  }
}

bool same_order_of_terms(const std::vector<Axis>& before, const std::vector<Axis>& after) {
  int last = -1;
  for (const Axis& loop : before) {
    if (!loop.is_reduction()) continue;
    if (const int position = te::position_of(after, loop); std::exchange(last, position) > position)
      return false;
  }
  return true;
}

/// For a primitive that deals the terms out to several accumulators.
void require_free_terms(const StageNode& stage, const char* primitive) {
  te::require_law(stage.op, te::Law::kPartsMerge, primitive);
  te::require_law(stage.op, te::Law::kOrderIsFree, primitive);
}

std::pair<Axis, Axis> replace_loop(StageNode& stage, int position, const te::Relation& relation) {
  const std::vector<Axis> made = te::made_by(relation);
  stage.relations.push_back(relation);
  stage.loops[position] = made[1];
  stage.loops.insert(stage.loops.begin() + position, made[0]);
  return {made[0], made[1]};
}

void annotate(StageNode& stage, const Axis& axis, LoopKind kind, const char* primitive) {
  loop_position(stage, axis, primitive);
  const te::LoopOptions& current = stage.options_of(axis);
  if (current.kind != LoopKind::kSerial && current.kind != kind) {
    throw ScheduleError(primitive, ": the loop ", axis, " of stage ", stage.name(),
                        " is already vectorized, unrolled, parallel or bound");
  }
  if (axis.is_reduction() && kind != LoopKind::kUnrolled && !ir::is_thread_loop(kind) &&
      !(current.partial && kind == LoopKind::kVectorized)) {
    throw ScheduleError(primitive, ": ", axis, " is a reduction axis of stage ", stage.name(),
                        ", so its iterations share one accumulator; use ",
                        kind == LoopKind::kVectorized ? "partial_reduce or rfactor" : "rfactor",
                        " first");
  }
  if (kind == LoopKind::kVectorized) {
    for (const Axis& loop : stage.loops) {
      if (!loop.same_as(axis) && stage.options_of(loop).kind == kind) {
        throw ScheduleError("vectorize: stage ", stage.name(), " already vectorizes ", loop,
                            "; fuse the two loops instead");
      }
      for (const Axis& needed : stage.dependencies_of(loop)) {
        if (te::contains(stage.loops_of(needed), axis)) {
          throw ScheduleError("vectorize: in stage ", stage.name(), " the bounds of ", loop,
                              " depend on ", axis, ", so they would differ between lanes");
        }
      }
    }
  }
  stage.options[axis].kind = kind;
}

void place(StageNode& stage, te::Placement placement, const char* primitive) {
  require_compute(stage, primitive);
  if (stage.is_output) {
    throw ScheduleError(primitive, ": stage ", stage.name(),
                        " is an output, so all of it must be stored");
  }
  stage.placement = placement;
  stage.host = nullptr;
}

}  // namespace

const Operation& Stage::op() const { return node_->op; }
const std::vector<Axis>& Stage::loops() const { return node_->loops; }

std::pair<Axis, Axis> Stage::split(const Axis& axis, const Expr& factor, Tail tail) {
  const int position = replaceable_position(*schedule_, *node_, axis, "split");
  const Expr count = min(checked_count(factor, "split", "factor"), kMaxCount);
  if (!ir::as_integer(count) && tail != Tail::kAuto && tail != Tail::kGuard) {
    throw ScheduleError("split: only a constant factor can have a separate tail, but factor is ",
                        factor);
  }
  return replace_loop(*node_, position,
                      te::Split{axis,
                                derived_axis(axis.name() + ".outer", axis),
                                derived_axis(axis.name() + ".inner", axis),
                                count,
                                {},
                                tail});
}

std::pair<Axis, Axis> Stage::split_into(const Axis& axis, const Expr& parts) {
  const int position = replaceable_position(*schedule_, *node_, axis, "split");
  return replace_loop(*node_, position,
                      te::Split{axis,
                                derived_axis(axis.name() + ".outer", axis),
                                derived_axis(axis.name() + ".inner", axis),
                                {},
                                checked_count(parts, "split", "nparts"),
                                Tail::kGuard});
}

std::array<Axis, 4> Stage::tile(const Axis& x, const Axis& y, const Expr& x_factor,
                                const Expr& y_factor) {
  const StageNode before = *node_;
  try {
    const auto [x_outer, x_inner] = split(x, x_factor);
    const auto [y_outer, y_inner] = split(y, y_factor);
    reorder({x_outer, y_outer, x_inner, y_inner});
    return {x_outer, y_outer, x_inner, y_inner};
  } catch (const ScheduleError& error) {
    *node_ = before;
    throw ScheduleError("tile: ", error.what());
  }
}

Axis Stage::fuse(const std::vector<Axis>& axes) {
  if (axes.empty()) throw ScheduleError("fuse: needs at least one axis of stage ", node_->name());
  const int first = replaceable_position(*schedule_, *node_, axes[0], "fuse");
  for (size_t i = 1; i < axes.size(); ++i) {
    if (replaceable_position(*schedule_, *node_, axes[i], "fuse") != first + static_cast<int>(i)) {
      throw ScheduleError("fuse: ", axes[i], " is not directly inside ", axes[i - 1], " in stage ",
                          node_->name(), " (its loops: ", te::names_of(node_->loops), ")");
    }
    if (axes[i].is_reduction() != axes[0].is_reduction()) {
      throw ScheduleError("fuse: only one of ", axes[0], " and ", axes[i],
                          " is a reduction axis of stage ", node_->name());
    }
    for (const Axis& needed : node_->dependencies_of(axes[i])) {
      for (const Axis& loop : node_->loops_of(needed)) {
        if (te::contains(axes, loop)) {
          throw ScheduleError("fuse: in stage ", node_->name(), " the bounds of ", axes[i],
                              " depend on ", loop);
        }
      }
    }
  }
  Axis fused = axes[0];
  for (size_t i = 1; i < axes.size(); ++i) {
    const Axis outer = fused;
    fused = derived_axis(outer.name() + "." + axes[i].name() + ".fused", outer);
    node_->relations.emplace_back(te::Fuse{outer, axes[i], fused});
    node_->loops.erase(node_->loops.begin() + first);
    node_->loops[first] = fused;
  }
  return fused;
}

std::pair<Axis, Axis> Stage::balance(const Axis& axis, const Expr& cost_before, const Expr& parts) {
  const int position = replaceable_position(*schedule_, *node_, axis, "balance");
  if (axis.is_reduction()) {
    throw ScheduleError("balance: ", axis, " is a reduction axis of stage ", node_->name(),
                        "; balance an output axis");
  }
  const std::vector<Axis> used = te::axes_in(cost_before);
  if (!cost_before.type().is_integer() || used.size() != 1 || !used[0].same_as(axis)) {
    throw ScheduleError("balance: cost must be an integer expression of ", axis,
                        " and no other axis, but is ", cost_before);
  }
  const Expr count =
      checked_count(parts.defined() ? parts : 4 * thread_count(), "balance", "nparts");
  return replace_loop(
      *node_, position,
      te::Balance{axis, derived_axis(axis.name() + ".part", axis),
                  derived_axis(axis.name() + ".item", axis), to_index(cost_before), count});
}

Stage& Stage::permute(const Axis& axis, const Tensor& order, const Tensor& turns) {
  require_compute(*node_, "permute");
  if (!te::contains(op().axes(), axis) || node_->permutation_of(axis) != nullptr) {
    throw ScheduleError("permute: ", axis, " must be an output axis of stage ", node_->name(),
                        " that is not permuted yet (its axes: ", te::names_of(op().axes()), ")");
  }
  for (const Tensor& array : {order, turns}) {
    if (array.op().kind() != Operation::Kind::kPlaceholder || !array.dtype().is_integer() ||
        array.rank() != 1 || !provably_equal(array.shape()[0], axis.end())) {
      throw ScheduleError("permute: ", array.name(), " must be a placeholder of ", axis.end(),
                          " integers, one for each value of ", axis);
    }
  }
  node_->permutations.push_back({axis, order, turns});
  return *this;
}

Stage& Stage::reorder(const std::vector<Axis>& axes) {
  std::vector<int> positions;
  for (const Axis& axis : axes) {
    const int position = loop_position(*node_, axis, "reorder");
    if (std::count(positions.begin(), positions.end(), position) != 0) {
      throw ScheduleError("reorder: the loop ", axis, " of stage ", node_->name(),
                          " is listed twice");
    }
    positions.push_back(position);
  }
  std::sort(positions.begin(), positions.end());
  std::vector<Axis> loops = node_->loops;
  for (size_t i = 0; i < axes.size(); ++i) loops[positions[i]] = axes[i];
  check_dependencies(*node_, loops, "reorder");
  if (!same_order_of_terms(node_->loops, loops))
    te::require_law(node_->op, te::Law::kOrderIsFree, "reorder");
  node_->loops = std::move(loops);
  return *this;
}

Stage& Stage::vectorize(const Axis& axis) {
  annotate(*node_, axis, LoopKind::kVectorized, "vectorize");
  return *this;
}

Stage& Stage::unroll(const Axis& axis) {
  annotate(*node_, axis, LoopKind::kUnrolled, "unroll");
  return *this;
}

Stage& Stage::parallel(const Axis& axis) {
  annotate(*node_, axis, LoopKind::kParallel, "parallel");
  return *this;
}

Stage& Stage::bind(const Axis& axis, LoopKind where) {
  if (!ir::is_block_loop(where) && !ir::is_thread_loop(where)) {
    throw ScheduleError("bind: ", ir::name_of(where), " is not an axis of blocks or threads");
  }
  loop_position(*node_, axis, "bind");
  for (const Axis& loop : node_->loops) {
    if (!loop.same_as(axis) && node_->options_of(loop).kind == where) {
      throw ScheduleError("bind: stage ", node_->name(), " already binds ", loop, " to ",
                          ir::name_of(where));
    }
  }
  if (axis.is_reduction() && ir::is_thread_loop(where) &&
      !constant_value(node_->full_extent(axis))) {
    throw ScheduleError("bind: the extent of the reduction axis ", axis, " in stage ",
                        node_->name(),
                        " is not constant; split it by a constant factor and bind the inner axis");
  }
  if (axis.is_reduction() && ir::is_thread_loop(where)) require_free_terms(*node_, "bind");
  annotate(*node_, axis, where, "bind");
  return *this;
}

Stage& Stage::set_store_predicate(const Expr& predicate) {
  require_compute(*node_, "set_store_predicate");
  const std::vector<Axis> used = te::axes_in(predicate);
  if (!predicate.type().is_bool() || predicate->reads_memory ||
      !std::all_of(used.begin(), used.end(),
                   [&](const Axis& axis) { return te::contains(op().axes(), axis); })) {
    throw ScheduleError("set_store_predicate: the predicate of stage ", node_->name(),
                        " must be a condition on its output axes and on threads, but is ",
                        predicate);
  }
  node_->store_predicate = predicate;
  return *this;
}

Stage& Stage::double_buffer() {
  require_compute(*node_, "double_buffer");
  node_->double_buffered = true;
  return *this;
}

Stage& Stage::partial_reduce(const Axis& axis) {
  loop_position(*node_, axis, "partial_reduce");
  if (!axis.is_reduction()) {
    throw ScheduleError("partial_reduce: ", axis, " is not a reduction axis of stage ",
                        node_->name());
  }
  if (!constant_value(node_->full_extent(axis))) {
    throw ScheduleError("partial_reduce: the extent of ", axis, " in stage ", node_->name(),
                        " is not constant; split it by a constant factor and use the inner axis");
  }
  require_free_terms(*node_, "partial_reduce");
  node_->options[axis].partial = true;
  return *this;
}

Stage& Stage::accumulate(DataType dtype, Summation method) {
  require_compute(*node_, "accumulate");
  const ir::Reduce* reduction = node_->op->reduction();
  const DataType own = node_->outputs[0].dtype();
  if (node_->outputs.size() != 1 || !own.is_inexact() ||
      (reduction != nullptr && !te::is_sum(*reduction->combiner))) {
    throw ScheduleError("accumulate: stage ", node_->name(),
                        " must have one floating output, and no other reduction than a sum");
  }
  if (!dtype.is_float() || dtype.is_vector() || dtype.bits < std::max<int>(own.part().bits, 32)) {
    throw ScheduleError("accumulate: stage ", node_->name(), " is of ", own, ", so dtype must be ",
                        own.part().bits == 64 ? "" : "float32 or ", "float64, but is ", dtype);
  }
  node_->accumulation = {dtype, method};
  return *this;
}

Stage& Stage::prefetch(const Tensor& tensor, const Axis& axis, int64_t distance) {
  loop_position(*node_, axis, "prefetch");
  if (distance < 1 || distance > kMaxCount)
    throw ScheduleError("prefetch: the distance must be positive, but is ", distance);
  if (!schedule_->depends_on(*node_, schedule_->stage_of(tensor.op()))) {
    throw ScheduleError("prefetch: stage ", node_->name(), " does not read ", tensor.name());
  }
  node_->options[axis].prefetches.emplace_back(tensor, distance);
  return *this;
}

Stage& Stage::stream_stores() {
  require_compute(*node_, "stream_stores");
  node_->streams_stores = true;
  return *this;
}

Stage& Stage::compute_at(const Stage& consumer, const Axis& axis) {
  if (consumer.schedule_ != schedule_) {
    throw ScheduleError("compute_at: stage ", consumer.node_->name(),
                        " belongs to another schedule");
  }
  consumer.node_->loop_position(axis, "compute_at");
  if (!schedule_->depends_on(*consumer.node_, *node_)) {
    throw ScheduleError("compute_at: stage ", consumer.node_->name(), " does not read ",
                        node_->name());
  }
  // A stage that a scan repeats is in the time loop already.
  if (consumer.op().kind() == Operation::Kind::kScan) return compute_root();
  place(*node_, te::Placement::kAttached, "compute_at");
  node_->host = consumer.node_;
  node_->host_axis = axis;
  return *this;
}

Stage& Stage::cover(const Axis& axis) {
  require_compute(*node_, "cover");
  const int dimension = te::position_of(op().axes(), axis);
  if (dimension < 0) {
    throw ScheduleError("cover: ", axis, " is not an output axis of stage ", node_->name(),
                        " (valid: ", te::names_of(op().axes()), ")");
  }
  node_->covered.push_back(dimension);
  return *this;
}

Stage& Stage::compute_inline() {
  if (op()->reduction() != nullptr) {
    throw ScheduleError("compute_inline: stage ", node_->name(), " is a reduction; use compute_at");
  }
  place(*node_, te::Placement::kInline, "compute_inline");
  return *this;
}

Stage& Stage::compute_root() {
  node_->placement = te::Placement::kRoot;
  node_->host = nullptr;
  return *this;
}

}  // namespace tulle
