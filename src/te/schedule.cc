// A schedule's stages, and the primitives that add one.
#include <algorithm>
#include <numeric>

#include "ir/analyzer.h"
#include "te/reducer_laws.h"
#include "te/schedule_node.h"
#include "tulle/base/error.h"
#include "tulle/te/reads.h"
#include "tulle/te/restate.h"

namespace tulle {
namespace {

using ir::as;
using te::reduce_with;
using te::StageNode;

te::MemoryScope parse_scope(const std::string& scope, const char* primitive) {
  if (scope == "global" || scope.empty()) return te::MemoryScope::kGlobal;
  if (scope == "shared") return te::MemoryScope::kShared;
  if (scope == "warp") return te::MemoryScope::kWarp;
  if (scope == "local") return te::MemoryScope::kLocal;
  throw ScheduleError(primitive, ": unknown scope '", scope,
                      "' (valid: global, shared, warp, local)");
}

std::vector<int> checked_order(const std::vector<int>& order, const Tensor& tensor,
                               const char* primitive) {
  std::vector<int> natural(tensor.rank());
  std::iota(natural.begin(), natural.end(), 0);
  if (order.empty()) return natural;
  if (!std::is_permutation(order.begin(), order.end(), natural.begin(), natural.end())) {
    throw ScheduleError(primitive, ": order must be a permutation of the ", tensor.rank(),
                        " axes of ", tensor.name());
  }
  return order;
}

template <typename Item>
std::vector<Item> permuted(const std::vector<Item>& items, const std::vector<int>& order) {
  std::vector<Item> result;
  result.reserve(order.size());
  for (const int source : order) result.push_back(items[source]);
  return result;
}

std::vector<Expr> as_exprs(const std::vector<Axis>& axes) { return {axes.begin(), axes.end()}; }

std::vector<Axis> copy_axes(const std::vector<Axis>& axes, ir::Substitution& renamed) {
  std::vector<Axis> copies;
  for (const Axis& axis : axes) {
    copies.push_back(make_axes({axis.end()}, {axis.name() + ".c"})[0]);
    renamed[axis] = copies.back();
  }
  return copies;
}

/// The values of `op` over renamed output axes. A reduction axis whose bounds mention one is
/// replaced too.
std::vector<Expr> rename_values(const Operation& op, ir::Substitution renamed) {
  const auto apply = [&](const Expr& expr) { return ir::substitute(expr, renamed); };
  std::vector<Axis> axes;
  for (const Axis& axis : op.reduce_axes()) {
    const Expr begin = apply(axis.begin());
    const Expr end = apply(axis.end());
    const bool same = ir::equal(begin, axis.begin()) && ir::equal(end, axis.end());
    axes.push_back(same ? axis : reduce_axis(begin, end, axis.name()));
    renamed[axis] = axes.back();
  }
  const ir::Reduce* reduction = op->reduction();
  std::vector<Expr> values = reduction != nullptr ? reduction->values() : op.body();
  for (Expr& value : values) value = apply(value);
  return reduction != nullptr
             ? reduce_with(reduction->combiner, axes, values, apply(reduction->where()))
             : values;
}

void require_unhosted(const te::ScheduleNode& schedule, const StageNode& stage,
                      const char* primitive) {
  for (const auto& other : schedule.stages) {
    if (other->host == &stage) {
      throw ScheduleError(primitive, ": ", other->name(), " is already computed at stage ",
                          stage.name(), "; call ", primitive, " first");
    }
  }
}

/// Stages by their original definitions.
using Spares = std::unordered_map<const te::OperationNode*, std::unique_ptr<StageNode>>;

/// Gives an empty schedule a stage for all that `outputs` need: the spare one, or else a new one.
void gather_stages(te::ScheduleNode& schedule, const std::vector<Operation>& outputs,
                   Spares spares) {
  // An explicit stack: a chain of operations may be longer than the call stack is deep.
  std::vector<Operation> pending(outputs.rbegin(), outputs.rend());
  while (!pending.empty()) {
    const Operation op = pending.back();
    if (schedule.by_op.count(op.get()) != 0) {
      pending.pop_back();
      continue;
    }
    std::unique_ptr<StageNode>& stage = spares[op.get()];
    if (stage == nullptr) stage = std::make_unique<StageNode>(op);
    const size_t waiting = pending.size();
    const std::vector<Tensor> inputs = stage->op.inputs();
    for (auto input = inputs.rbegin(); input != inputs.rend(); ++input) {
      if (schedule.by_op.count(input->op().get()) == 0) pending.push_back(input->op());
    }
    if (pending.size() > waiting) continue;
    schedule.index(op, *stage);
    if (stage->op != op) schedule.index(stage->op, *stage);
    schedule.stages.push_back(std::move(stage));
  }
}

/// Works out the axes of a reduction in terms of its loops, for rfactor.
struct LoopValues {
  ir::Substitution values;
  /// True at the points that belong to the original domain.
  Expr inside = ir::make_bool(true);

  /// The inner loops of splits that end where their parents do, and so need no condition.
  std::vector<Axis> bounded;

  /// The extent of `loop`, which is cut short if the outer loop of its split has its value.
  Expr extent_of(const StageNode& stage, const Axis& loop) {
    const te::Relation* origin = stage.origin_of(loop);
    const auto* split = origin == nullptr ? nullptr : std::get_if<te::Split>(origin);
    Expr extent = stage.full_extent(loop);
    if (split == nullptr || !split->inner.same_as(loop) || values.count(split->outer) == 0 ||
        !is_size(stage.full_extent(split->parent))) {
      return extent;
    }
    bounded.push_back(loop);
    return min(extent, stage.full_extent(split->parent) - values.at(split->outer) * extent);
  }

  void propagate(const StageNode& stage, const te::Relation& relation) {
    const auto set = [&](const Axis& axis, const Expr& offset) {
      values[axis] = axis.begin().defined() ? axis.begin() + offset : offset;
    };
    if (const auto* fuse = std::get_if<te::Fuse>(&relation)) {
      const Expr fused = values.at(fuse->fused);
      set(fuse->outer, fused / stage.full_extent(fuse->inner));
      set(fuse->inner, fused % stage.full_extent(fuse->inner));
    } else {
      const auto& split = std::get<te::Split>(relation);
      const Expr offset =
          values.at(split.outer) * stage.full_extent(split.inner) + values.at(split.inner);
      set(split.parent, offset);
      if (!te::contains(bounded, split.inner))
        inside = inside && offset < stage.full_extent(split.parent);
    }
  }
};

}  // namespace

namespace te {

void require_unscheduled(const ScheduleNode& schedule, const StageNode& stage,
                         const char* primitive) {
  if (stage.op.kind() != Operation::Kind::kCompute)
    throw ScheduleError(primitive, ": ", stage.name(), " is not a compute");
  require_unhosted(schedule, stage, primitive);
  if (!stage.relations.empty() || !stage.permutations.empty() || !stage.options.empty()) {
    throw ScheduleError(primitive, ": the loops of stage ", stage.name(),
                        " are already scheduled; call ", primitive, " first");
  }
}

bool is_sum(const ir::Combiner& combiner) {
  const Expr& left = combiner.left[0];
  const Expr& right = combiner.right[0];
  const auto* identity = ir::as<ir::Constant>(combiner.identity[0]);
  return identity != nullptr && identity->real == 0 &&
         (ir::equal(combiner.combined[0], left + right) ||
          ir::equal(combiner.combined[0], right + left));
}

void redefine(ScheduleNode& schedule, StageNode& stage, const std::vector<Expr>& values) {
  stage.redefine(compute(stage.op.axes(), values, stage.op.label())[0].op());
  schedule.index(stage.op, stage);
}

std::vector<Expr> reduce_with(const std::shared_ptr<const ir::Combiner>& combiner,
                              const std::vector<Axis>& axes, const std::vector<Expr>& values,
                              const Expr& where) {
  std::vector<Expr> results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.push_back(
        ir::Reduce::make(combiner, as_exprs(axes), values, where, static_cast<int>(i)));
  }
  return results;
}

}  // namespace te

Schedule::Schedule(const std::vector<Operation>& outputs)
    : node_(std::make_shared<te::ScheduleNode>()) {
  gather_stages(*node_, outputs, {});
  for (const Operation& op : outputs) node_->stage_of(op).is_output = true;
}

void restate(Schedule& schedule, const Restatements& restatements) {
  if (restatements.empty()) return;
  auto& node = const_cast<te::ScheduleNode&>(schedule.node());
  for (const auto& [tensor, same] : restatements) node.stage_of(tensor.op()).redefine(same.op());
  std::vector<Operation> outputs;
  Spares spares;
  for (std::unique_ptr<StageNode>& stage : std::exchange(node, {}).stages) {
    const Operation original = stage->outputs[0].op();
    if (stage->is_output) outputs.push_back(original);
    spares[original.get()] = std::move(stage);
  }
  gather_stages(node, outputs, std::move(spares));
}

Stage Schedule::operator[](const Operation& op) const { return {node_, &node_->stage_of(op)}; }

std::vector<Stage> Schedule::stages() const {
  std::vector<Stage> all;
  for (const auto& stage : node_->stages) all.emplace_back(node_, stage.get());
  return all;
}

Tensor Schedule::cache_read(const Tensor& tensor, const std::string& scope,
                            const std::vector<Operation>& readers, const std::vector<int>& order) {
  const te::MemoryScope memory = parse_scope(scope, "cache_read");
  const std::vector<int> layout = checked_order(order, tensor, "cache_read");
  const StageNode& source = node_->stage_of(tensor.op());
  if (readers.empty())
    throw ScheduleError("cache_read: needs at least one reader of ", tensor.name());
  const Tensor original = source.outputs[tensor.output_index()];
  const std::vector<Axis> axes = make_axes(tensor.shape(), {"ax0", "ax1", "ax2", "ax3"});
  Tensor cache =
      compute(permuted(axes, layout), {original(as_exprs(axes))}, tensor.name() + "." + scope)[0];

  // The readers keep their loops. Bounds go on reading the original, so no axis changes.
  std::vector<std::pair<StageNode*, Operation>> rewritten;
  for (const Operation& reader : readers) {
    StageNode& stage = node_->stage_of(reader);
    std::vector<Expr> values = stage.op.body();
    for (Expr& value : values) {
      value = ir::rewrite_exprs(value, [&](const Expr& node) {
        const auto* load = as<ir::Load>(node);
        return load != nullptr && load->buffer == original.buffer()
                   ? cache(permuted(load->subscripts(), layout))
                   : node;
      });
    }
    if (values.empty() || std::equal(values.begin(), values.end(), stage.op.body().begin(),
                                     [](const Expr& a, const Expr& b) { return a.same_as(b); })) {
      throw ScheduleError("cache_read: stage ", stage.name(),
                          " is not a compute whose value reads ", tensor.name());
    }
    rewritten.emplace_back(&stage, compute(stage.op.axes(), values, stage.op.label())[0].op());
  }
  for (const auto& [stage, op] : rewritten) {
    stage->op = op;
    node_->index(op, *stage);
  }
  StageNode& stage = node_->insert(node_->position_of(source) + 1, cache.op());
  stage.scope = memory;
  stage.copy_of = original;
  stage.copy_order = layout;
  return cache;
}

std::vector<Tensor> Schedule::cache_write(const Tensor& tensor, const std::string& scope,
                                          const std::vector<int>& order) {
  const te::MemoryScope memory = parse_scope(scope, "cache_write");
  const std::vector<int> layout = checked_order(order, tensor, "cache_write");
  StageNode& stage = node_->stage_of(tensor.op());
  require_unscheduled(*node_, stage, "cache_write");
  ir::Substitution renamed;
  const std::vector<Axis> axes = copy_axes(stage.op.axes(), renamed);
  const std::vector<Expr> values = rename_values(stage.op, renamed);
  std::vector<Tensor> caches = compute(permuted(axes, layout), values, stage.name() + "." + scope);
  StageNode& cache_stage = node_->insert(node_->position_of(stage), caches[0].op());
  cache_stage.scope = memory;
  cache_stage.trusted = stage.trusted;
  cache_stage.accumulation = stage.accumulation;

  std::vector<Expr> copies;
  copies.reserve(caches.size());
  for (const Tensor& cache : caches)
    copies.push_back(cache(permuted(as_exprs(stage.op.axes()), layout)));
  redefine(*node_, stage, copies);
  return caches;
}

std::vector<Tensor> Schedule::rfactor(const Tensor& tensor, const Axis& axis, int position) {
  StageNode& stage = node_->stage_of(tensor.op());
  stage.loop_position(axis, "rfactor");
  if (!axis.is_reduction())
    throw ScheduleError("rfactor: ", axis, " is not a reduction axis of stage ", stage.name());
  require_unhosted(*node_, stage, "rfactor");
  const int rank = tensor.rank();
  if (position < -rank - 1 || position > rank) {
    throw ScheduleError("rfactor: factor_axis is ", position, " (valid: ", -rank - 1, "..", rank,
                        ")");
  }
  const Expr length = ir::Analyzer().simplify(max(stage.full_extent(axis), 0));
  if (length->reads_memory || !te::axes_in(length).empty()) {
    throw ScheduleError(
        "rfactor: the extent of ", axis, " in stage ", stage.name(),
        " varies, so it cannot be an output axis; split it and factor the part of fixed extent");
  }
  for (const Axis& loop : stage.loops) {
    if (loop.is_reduction() && !stage.options_of(loop).is_default()) {
      throw ScheduleError("rfactor: the loop ", loop, " of stage ", stage.name(),
                          " is already annotated; call rfactor first");
    }
  }
  te::require_law(stage.op, te::Law::kPartsMerge, "rfactor");
  // The parts of the outermost loop are consecutive.
  if (!std::find_if(stage.loops.begin(), stage.loops.end(), std::mem_fn(&Axis::is_reduction))
           ->same_as(axis))
    te::require_law(stage.op, te::Law::kOrderIsFree, "rfactor");

  // Each loop becomes an axis of the new stage, outermost first so that bounds find their values.
  LoopValues point;
  std::vector<Axis> output_axes = copy_axes(stage.op.axes(), point.values);
  const Axis factored = make_axes({length}, {axis.name()})[0];
  output_axes.insert(output_axes.begin() + (position < 0 ? position + rank + 1 : position),
                     factored);
  const auto resolve = [&](const Expr& expr) { return ir::substitute(expr, point.values); };
  std::vector<Axis> remaining;
  for (const Axis& loop : stage.loops) {
    if (!loop.is_reduction()) continue;
    // Outside the original domain, a bound must not be read.
    if (!loop.same_as(axis)) {
      const Expr extent = resolve(select(point.inside, point.extent_of(stage, loop), 0));
      remaining.push_back(reduce_axis(0, extent, loop.name()));
    }
    const Expr offset = loop.same_as(axis) ? factored : remaining.back();
    point.values[loop] = loop.begin().defined() ? resolve(loop.begin()) + offset : offset;
    for (auto relation = stage.relations.rbegin(); relation != stage.relations.rend(); ++relation) {
      const std::vector<Axis> made = te::made_by(*relation);
      const auto known = [&](const Axis& a) { return point.values.count(a) != 0; };
      if (!made[0].is_reduction() || known(te::replaced_by(*relation)[0]) ||
          !std::all_of(made.begin(), made.end(), known))
        continue;
      point.propagate(stage, *relation);
      for (const Axis& parent : te::replaced_by(*relation))
        point.values[parent] = resolve(point.values[parent]);
    }
  }
  const ir::Reduce& reduction = *stage.op->reduction();
  const Expr where = resolve(point.inside && reduction.where());
  std::vector<Tensor> partials =
      compute(output_axes,
              reduce_with(reduction.combiner, remaining,
                          ir::substitute(reduction.values(), point.values), where),
              stage.name() + ".rf");
  StageNode& partial_stage = node_->insert(node_->position_of(stage), partials[0].op());
  partial_stage.trusted = stage.trusted;
  partial_stage.accumulation = stage.accumulation;
  // The new bounds no longer show that they come from offsets, which must be in order.
  const auto is_ragged = [](const Axis& a) {
    return te::offsets_in(a.end() - a.begin()).has_value();
  };
  if (!stage.trusted &&
      std::any_of(stage.op.reduce_axes().begin(), stage.op.reduce_axes().end(), is_ragged)) {
    partial_stage.checks_for = stage.op;
  }

  // What remains sums the partial results, and keeps the schedule of its output axes.
  const Axis across = reduce_axis(0, length, axis.name() + ".v");
  std::vector<Expr> subscripts = as_exprs(stage.op.axes());
  subscripts.insert(subscripts.begin() + te::position_of(output_axes, factored), across);
  std::vector<Expr> parts;
  parts.reserve(partials.size());
  for (const Tensor& partial : partials) parts.push_back(partial(subscripts));
  const StageNode before = stage;
  redefine(*node_, stage,
           reduce_with(te::merging(reduction.combiner), {across}, parts, ir::make_bool(true)));
  stage.options = before.options;
  stage.permutations = before.permutations;
  stage.loops.clear();
  std::copy_if(before.loops.begin(), before.loops.end(), std::back_inserter(stage.loops),
               [](const Axis& loop) { return !loop.is_reduction(); });
  stage.loops.push_back(across);
  std::copy_if(
      before.relations.begin(), before.relations.end(), std::back_inserter(stage.relations),
      [](const te::Relation& relation) { return !te::made_by(relation)[0].is_reduction(); });
  return partials;
}

}  // namespace tulle
