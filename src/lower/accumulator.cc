#include "lower/accumulator.h"

#include <algorithm>

#include "ir/fold.h"
#include "lower/gpu/all_reduce.h"
#include "lower/precise.h"
#include "te/reducer_laws.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

// No processor has registers for more elements than this.
constexpr int64_t kMaxTileElements = 4096;
constexpr int64_t kMaxLanes = 64;
constexpr int64_t kMaxThreadElements = 128;

}  // namespace

Stmt if_stored(const te::StageNode& stage, const Point& point, const Stmt& stores) {
  return stage.store_predicate.defined()
             ? ir::If::make(ir::substitute(stage.store_predicate, point.values), stores)
             : stores;
}

Accumulator::Accumulator(const te::StageNode& stage, const std::vector<Axis>& loops,
                         Iteration& iteration, ir::Analyzer& analyzer)
    : stage_(stage),
      combiner_(*stage.op->reduction()->combiner),
      iteration_(iteration),
      analyzer_(analyzer) {
  for (const Axis& loop : loops) {
    if (!loop.is_reduction()) output_loops_.push_back(loop);
    if (ir::is_thread_loop(stage.options_of(loop).kind)) {
      if (loop.is_reduction()) thread_loops_.push_back(loop);
    } else if (!loop.is_reduction() || stage.options_of(loop).partial) {
      dimensions_.push_back(loop);
    }
  }
  std::stable_partition(dimensions_.begin(), dimensions_.end(), [&](const Axis& loop) {
    return stage.options_of(loop).kind != LoopKind::kVectorized;
  });
  for (const Axis& loop : dimensions_) {
    lengths_.push_back(loop.is_reduction() ? analyzer.simplify(max(stage.full_extent(loop), 1))
                                           : 1);
  }
  if (!thread_loops_.empty() ||
      std::any_of(dimensions_.begin(), dimensions_.end(), std::mem_fn(&Axis::is_reduction)))
    merger_ = te::merging(stage.op->reduction()->combiner);
  for (const Tensor& output : stage.outputs) outputs_.push_back(output.buffer());
  const bool rounds = stage.accumulation && stage.outputs != stage.op.outputs();
  if (rounds) rounded_type_ = outputs_[0]->dtype;
  for (const Tensor& part : rounds ? stage.op.outputs() : stage.outputs)
    state_.push_back(std::make_shared<const ir::Buffer>(part.name() + ".state", part.dtype()));
}

Stmt Accumulator::around(Point point, const Iteration::Body& updates) {
  point.whole_tails = true;
  const Stmt initialise = initialise_tile(point);
  int64_t elements = 1;
  for (size_t d = 0; d < dimensions_.size(); ++d) {
    const bool spread = is_spread(stage_.options_of(dimensions_[d]).kind);
    const int64_t length =
        spread ? ir::as_integer(lengths_[d]).value_or(kMaxTileElements + 1) : kMaxTileElements + 1;
    elements = std::min(elements * std::min(length, kMaxTileElements + 1), kMaxTileElements + 1);
  }
  if (elements > kMaxTileElements && merger_ == nullptr && !rounded_type_) {
    state_ = outputs_;
    const Stmt clear = for_each_output(0, point, [&](const Point& at) {
      return if_stored(stage_, at, write(outputs_, element_of(at), combiner_.identity));
    });
    return ir::Sequence::make({clear, updates(point)});
  }

  const Stmt accumulate = updates(point);
  const Stmt merged =
      for_each_output(0, point, [&](const Point& at) { return merge(slot_of(at)); });
  const Stmt finish = for_each_output(0, point, [&](const Point& at) {
    std::vector<Expr> values = read(slot_of(at));
    if (rounded_type_) values = {rounded(values, *rounded_type_)};
    return if_stored(stage_, at, write(outputs_, element_of(at), values));
  });
  Stmt result = ir::Sequence::make({initialise, accumulate, merged, merge_threads(), finish});
  for (const ir::BufferRef& buffer : state_) result = ir::Allocate::make(buffer, lengths_, result);
  return result;
}

Stmt Accumulator::update(const Point& point, const std::vector<Expr>& values) const {
  if (state_ == outputs_)
    return if_stored(stage_, point, combine(combiner_, element_of(point), values));
  return combine(combiner_, slot_of(point), values);
}

ir::Access Accumulator::place_of(const Point& point) const {
  return {state_[0], state_ == outputs_ ? element_of(point) : slot_of(point)};
}

/// Also finds the lengths of the output dimensions: the longest that any copy of a loop runs.
Stmt Accumulator::initialise_tile(const Point& point) {
  return for_each_output(0, point, [&](const Point& at) {
    for (size_t d = 0; d < dimensions_.size(); ++d) {
      if (dimensions_[d].is_reduction() || !ir::as_integer(lengths_[d])) continue;
      const Expr& extent = at.ranges.at(dimensions_[d]).extent;
      std::optional<int64_t> bound = analyzer_.upper_bound(extent);
      // A masked vector has a power of two lanes, and stays a register only if it overlaps no
      // other.
      if (!iteration_.target().is_cuda() && bound > 1 && bound < kMaxLanes &&
          !ir::as_integer(extent) &&
          stage_.options_of(dimensions_[d]).kind == LoopKind::kVectorized)
        bound = ir::next_power_of_two(*bound);
      lengths_[d] = bound && *bound <= kMaxTileElements ? max(lengths_[d], *bound)
                                                        : stage_.full_extent(dimensions_[d]);
    }
    return for_each_partial(
        0, slot_of(at), [&](const Slot& slot) { return write(state_, slot, combiner_.identity); });
  });
}

Stmt Accumulator::for_each_output(size_t position, const Point& point,
                                  const Iteration::Body& body) {
  if (position == output_loops_.size()) return body(point);
  return iteration_.loop(output_loops_[position], point, [&](const Point& inside) {
    return for_each_output(position + 1, inside, body);
  });
}

Stmt Accumulator::for_each_partial(size_t dimension, Slot slot, const SlotBody& body) const {
  if (dimension == dimensions_.size()) return body(slot);
  const Axis& axis = dimensions_[dimension];
  if (!axis.is_reduction()) return for_each_partial(dimension + 1, slot, body);
  slot[dimension] = ir::Variable::make(axis.name());
  return ir::For::make(slot[dimension], 0, lengths_[dimension], stage_.options_of(axis).kind,
                       for_each_partial(dimension + 1, slot, body));
}

/// Folds the upper half of each partial axis onto the lower until one state is left, in slot 0.
Stmt Accumulator::merge(Slot slot) const {
  std::vector<Stmt> steps;
  for (size_t d = 0; d < dimensions_.size(); ++d) {
    if (!dimensions_[d].is_reduction()) continue;
    for (int64_t count = *ir::as_integer(lengths_[d]); count > 1; count = (count + 1) / 2) {
      slot[d] = ir::Variable::make(dimensions_[d].name());
      const Stmt step = for_each_partial(d + 1, slot, [&](const Slot& lower) {
        Slot upper = lower;
        upper[d] = lower[d] + (count + 1) / 2;
        return combine(*merger_, lower, read(upper));
      });
      steps.push_back(
          ir::For::make(slot[d], 0, count / 2, stage_.options_of(dimensions_[d]).kind, step));
    }
    slot[d] = 0;
  }
  return ir::Sequence::make(steps);
}

/// Takes in every slot, used or not, so that all threads do the same whatever their tails are.
Stmt Accumulator::merge_threads() const {
  if (thread_loops_.empty()) return ir::no_op();
  ThreadState state{state_, {Slot()}, [this](const Slot& slot, const std::vector<Expr>& values) {
                      return combine(*merger_, slot, values);
                    }};
  for (size_t d = 0; d < dimensions_.size(); ++d) {
    const int64_t length = dimensions_[d].is_reduction()
                               ? 1
                               : ir::as_integer(lengths_[d]).value_or(kMaxTileElements + 1);
    if (length > kMaxThreadElements / static_cast<int64_t>(state.slots.size())) {
      throw ScheduleError("bind: stage ", stage_.name(),
                          " reduces across threads, and has more than ", kMaxThreadElements,
                          " output elements inside its reduction loops; move ", dimensions_[d],
                          " outwards");
    }
    std::vector<Slot> longer;
    for (const Slot& slot : state.slots) {
      for (int64_t i = 0; i < length; ++i) longer.emplace_back(slot).emplace_back(i);
    }
    state.slots = std::move(longer);
  }
  std::vector<Stmt> merges;
  merges.reserve(thread_loops_.size());
  for (const Axis& loop : thread_loops_) {
    merges.push_back(all_reduce(state, ir::dimension_of(stage_.options_of(loop).kind),
                                *constant_value(stage_.full_extent(loop))));
  }
  return ir::Sequence::make(merges);
}

Stmt Accumulator::combine(const ir::Combiner& combiner, const Slot& slot,
                          const std::vector<Expr>& values) const {
  ir::Substitution operands;
  const std::vector<Expr> current = read(slot);
  for (size_t i = 0; i < values.size(); ++i) {
    operands[combiner.left[i]] = current[i];
    operands[combiner.right[i]] = values[i];
  }
  std::vector<Expr> combined = ir::substitute(combiner.combined, operands);
  if (combined.size() == 1) return write(state_, slot, combined);
  if (stage_.accumulation) combined[1] = fuse_product_errors(combined[1]);

  // Every component must see the old state of the others.
  std::vector<Expr> names;
  names.reserve(combined.size());
  for (const Expr& value : combined) names.push_back(ir::Variable::make("next", value.type()));
  Stmt result = write(state_, slot, names);
  for (size_t i = names.size(); i-- > 0;) result = ir::Let::make(names[i], combined[i], result);
  return result;
}

/// A partial axis gives 0 before it has a value, and also in a peeled tail, where a subscript that
/// varies would keep the state out of registers.
Accumulator::Slot Accumulator::slot_of(const Point& point) const {
  Slot slot;
  for (const Axis& axis : dimensions_) {
    const bool peeled = axis.is_reduction() && te::contains(point.scalar_loops, axis);
    slot.push_back(
        point.knows(axis) && !peeled ? point.values.at(axis) - point.ranges.at(axis).begin : 0);
  }
  return slot;
}

std::vector<Expr> Accumulator::element_of(const Point& point) const {
  return ir::substitute({stage_.op.axes().begin(), stage_.op.axes().end()}, point.values);
}

std::vector<Expr> Accumulator::read(const Slot& slot) const {
  std::vector<Expr> values;
  values.reserve(state_.size());
  for (const ir::BufferRef& buffer : state_) values.push_back(ir::Load::make(buffer, slot));
  return values;
}

Stmt Accumulator::write(const std::vector<ir::BufferRef>& buffers, const Slot& slot,
                        const std::vector<Expr>& values) {
  std::vector<Stmt> stores;
  for (size_t i = 0; i < buffers.size(); ++i)
    stores.push_back(ir::Store::make(buffers[i], slot, values[i]));
  return ir::Sequence::make(stores);
}

}  // namespace tulle::lowering
