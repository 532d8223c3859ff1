#include "lower/stage_nest.h"

#include <algorithm>
#include <utility>

#include "lower/accumulator.h"
#include "lower/gpu/launch.h"
#include "lower/gpu/teams.h"
#include "lower/gpu/tiles.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

constexpr int kMaxOpenLoops = 64;
constexpr int kMaxLoopBodies = 1 << 14;

class NestBuilder {
 public:
  NestBuilder(const te::StageNode& stage, NestContext& context)
      : stage_(stage),
        context_(context),
        iteration_(stage, context.definitions, context.target, context.analyzer,
                   context.enclosing) {}

  Stmt build(const std::vector<Range>& region) {
    Point point;
    for (size_t d = 0; d < region.size(); ++d) point.ranges[stage_.op.axes()[d]] = region[d];
    return ir::Sequence::make({checks_due(nullptr, point), loops_from(0, point, nullptr)});
  }

 private:
  Expr here(const Expr& expr, const Point& point) const {
    return ir::substitute(context_.definitions.inlined(expr), point.values);
  }

  /// The checks whose axes all have values `now`, but did not `before`.
  Stmt checks_due(const Point* before, const Point& now) const {
    std::vector<Stmt> due;
    for (const IndexCheck& check : context_.checks[&stage_]) {
      const auto ready = [&](const Point& point) {
        return std::all_of(check.axes.begin(), check.axes.end(),
                           [&](const Axis& axis) { return point.knows(axis); });
      };
      if (!check.is_precondition() && ready(now) && (before == nullptr || !ready(*before))) {
        due.push_back(ir::substitute(check.statement, now.values));
      }
    }
    return ir::Sequence::make(due);
  }

  /// `accumulator` is null outside the outermost reduction loop.
  Stmt loops_from(size_t position, const Point& point, const Accumulator* accumulator) {
    const bool innermost = position == stage_.loops.size();
    const bool at_tiles =
        stage_.tiles && !innermost && stage_.loops[position].same_as(stage_.tiles->lane);
    if (stage_.op->reduction() != nullptr && accumulator == nullptr &&
        (innermost || at_tiles || stage_.loops[position].is_reduction())) {
      const std::vector<Axis> inner(stage_.loops.begin() + static_cast<ptrdiff_t>(position),
                                    stage_.loops.end());
      Accumulator fresh(stage_, inner, iteration_, context_.analyzer);
      return fresh.around(point,
                          [&](const Point& start) { return loops_from(position, start, &fresh); });
    }
    if (innermost) return accumulator != nullptr ? update(point, *accumulator) : store(point);
    if (at_tiles) {
      const auto checks = [&](const Point& inside) { return checks_due(&point, inside); };
      return multiply_tiles(stage_, point, *accumulator, iteration_, context_.definitions, checks);
    }

    const Axis& axis = stage_.loops[position];
    std::vector<Stmt> outer_allocations = std::exchange(context_.outside_loop, {});
    const Stmt loop = iteration_.loop(axis, point, [&](const Point& inside) {
      count_loop(axis);
      const Stmt body = with_attached(axis, inside, loops_from(position + 1, inside, accumulator));
      --context_.open_loops;
      return ir::Sequence::make({checks_due(&point, inside), prefetches(axis, inside, body), body});
    });
    return enclose(std::exchange(context_.outside_loop, std::move(outer_allocations)), loop);
  }

  void count_loop(const Axis& axis) const {
    if (++context_.open_loops > kMaxOpenLoops) {
      throw ScheduleError("the loop ", axis, " of stage ", stage_.name(), " is nested more than ",
                          kMaxOpenLoops, " deep");
    }
    if (++context_.loop_bodies > kMaxLoopBodies) {
      throw ScheduleError("with the copies for their tails, one nest has more than ",
                          kMaxLoopBodies,
                          " loops; split with the tail policy 'guard', which makes no copy");
    }
  }

  Stmt with_attached(const Axis& axis, const Point& point, Stmt body) const {
    // Consumers first, so that each producer sees every read that it must serve.
    const auto& stages = context_.definitions.guests_of(stage_);
    for (auto other = stages.rbegin(); other != stages.rend(); ++other) {
      if ((*other)->host_axis.same_as(axis)) {
        body = attach(**other, body, point.values.at(axis), context_);
      }
    }
    return body;
  }

  Stmt prefetches(const Axis& axis, const Point& point, const Stmt& body) const {
    // A tail has no later iteration.
    const Expr& variable = point.values.at(axis);
    std::vector<Stmt> hints;
    for (const auto& [tensor, distance] : stage_.options_of(axis).prefetches) {
      if (ir::as<ir::Variable>(variable) != nullptr)
        hints.push_back(prefetch_ahead(tensor, body, variable, distance, context_));
    }
    return ir::Sequence::make(hints);
  }

  Stmt store(const Point& point) const {
    const std::vector<Expr> element =
        ir::substitute({stage_.op.axes().begin(), stage_.op.axes().end()}, point.values);
    std::vector<Stmt> stores;
    // An output may replace an input, which the other outputs must read first.
    const bool reads_first = stage_.outputs.size() > 1 && stage_.placement == te::Placement::kRoot;
    std::vector<Stmt> lets;
    for (size_t i = 0; i < stage_.outputs.size(); ++i) {
      Expr value = here(stage_.op.body()[i], point);
      if (reads_first) {
        const Expr name = ir::Variable::make("next", value.type());
        lets.push_back(ir::Let::make(name, std::exchange(value, name), ir::no_op()));
      }
      stores.push_back(ir::Store::make(stage_.outputs[i].buffer(), element, value));
    }
    return if_stored(stage_, point, enclose(lets, ir::Sequence::make(stores)));
  }

  Stmt update(const Point& point, const Accumulator& accumulator) const {
    const ir::Reduce& reduction = *stage_.op->reduction();
    std::vector<Expr> values = reduction.values();
    for (Expr& value : values) value = here(value, point);
    return ir::If::make(here(reduction.where(), point), accumulator.update(point, values));
  }

  const te::StageNode& stage_;
  NestContext& context_;
  Iteration iteration_;
};

/// The primitives that need all of a stage in a CPU's memory.
void check_whole_stage(const te::StageNode& stage, const NestContext& context) {
  if (stage.permutations.empty() && !stage.streams_stores) return;
  if (stage.placement == te::Placement::kRoot && !context.target.is_cuda() &&
      context.definitions.scan_of(stage) == nullptr) {
    return;
  }
  throw ScheduleError(stage.streams_stores ? "stream_stores" : "permute", ": stage ", stage.name(),
                      " must be computed at the root, outside any scan, and on a CPU");
}

}  // namespace

std::optional<Box> NestContext::region_of(const std::vector<Tensor>& tensors, const Stmt& reader) {
  ir::BufferSet buffers;
  for (const Tensor& tensor : tensors) buffers.insert(tensor.buffer().get());
  const auto is_monotone = [this](const ir::BufferRef& buffer) {
    if (!definitions.is_monotone(buffer)) return false;
    if (std::count(assumed_monotone.begin(), assumed_monotone.end(), buffer) == 0)
      assumed_monotone.push_back(buffer);
    return true;
  };
  return region_read(reader, buffers, analyzer, is_monotone,
                     target.is_cuda() ? Tails::kFull : Tails::kExact);
}

Stmt build_nest(const te::StageNode& stage, const std::vector<Range>& region,
                NestContext& context) {
  if (stage.loops.size() > kMaxOpenLoops) {
    throw ScheduleError("stage ", stage.name(), " has more than ", kMaxOpenLoops, " loops");
  }
  check_loop_kinds(stage, region, context.target);
  check_whole_stage(stage, context);
  check_tiles(stage, context.target);
  const Expr any = context.analyzer.simplify(has_elements(stage, context.definitions));
  if (ir::is_integer(any, 0)) return ir::no_op();
  const ir::Analyzer::Scope scope(context.analyzer);
  context.analyzer.assume(any);
  const bool is_root = stage.placement == te::Placement::kRoot;
  if (is_root) {
    context.known_at_root = context.analyzer;
    context.loop_bodies = 0;
  }
  Stmt nest = NestBuilder(stage, context).build(region);
  if (is_root && context.target.is_cuda())
    nest = make_launch(stage, nest, context.definitions.schedule(), context.analyzer);
  return ir::is_integer(any, 1) ? nest : ir::If::make(any, nest);
}

}  // namespace tulle::lowering
