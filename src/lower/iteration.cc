#include "lower/iteration.h"

#include <algorithm>

#include "ir/fold.h"
#include "lower/balance.h"
#include "lower/vectorize_body.h"

namespace tulle::lowering {
namespace {

Expr chunk_size(const te::Split& split, const Range& parent) {
  // Parts keep their size in a tail, so that subscripts stay linear.
  return split.factor.defined()
             ? split.factor
             : ceil_div(parent.usual.defined() ? parent.usual : parent.extent, split.parts);
}

/// `body` with `fused` in place of `start + remainder`, so that a subscript that merges two axes
/// follows the loop over both.
Stmt merged_again(const Stmt& body, const Expr& start, const Expr& remainder, const Expr& fused) {
  return ir::rewrite_exprs(body, [&](const Expr& node) {
    const ir::Binary* sum = ir::as_binary(node, ir::BinaryOp::kAdd);
    const bool merges =
        sum != nullptr && sum->b().same_as(remainder) && provably_equal(sum->a(), start);
    return merges ? fused : node;
  });
}

}  // namespace

Stmt enclose(const std::vector<Stmt>& outer, Stmt body) {
  for (auto stmt = outer.rbegin(); stmt != outer.rend(); ++stmt)
    body = ir::with_children(*stmt, (*stmt)->exprs, {body});
  return body;
}

Stmt Iteration::loop(const Axis& axis, Point point, const Body& body) {
  const Scope scope(*this);
  Prelude prelude;
  const Range range = range_of(axis, point, prelude);
  LoopKind kind = stage_.options_of(axis).kind;
  if (is_spread(kind) && te::contains(point.scalar_loops, axis)) kind = LoopKind::kSerial;

  const auto run = [&](const Expr& extent, const std::function<Stmt(const Expr&)>& inside) {
    const Expr end = analyzer_.simplify(range.begin + extent);
    if (analyzer_.can_prove(end <= range.begin)) return ir::no_op();
    const Expr variable = ir::Variable::make(axis.name());
    const Scope loop_scope(*this);
    analyzer_.assume_within(variable, range.begin, end);
    enclosing_.push_back(ir::For::make(variable, range.begin, end, kind, ir::no_op()));
    return ir::For::make(variable, range.begin, end, kind, inside(variable));
  };
  Stmt result;
  const te::Split* split = split_with_tail(axis, point);
  if (split != nullptr && (kind == LoopKind::kSerial || kind == LoopKind::kUnrolled)) {
    const Expr extent = point.ranges.at(split->parent).extent;
    result = run(extent / split->factor,
                 [&](const Expr& chunk) { return full_chunk(*split, chunk, point, body); });
    result = ir::Sequence::make({result, when(extent % split->factor > 0, [&] {
                                   return tail(*split, analyzer_.simplify(extent / split->factor),
                                               point, body);
                                 })});
  } else {
    result = run(range.extent, [&](const Expr& value) { return define(axis, value, point, body); });
  }
  for (auto wrap = prelude.rbegin(); wrap != prelude.rend(); ++wrap) result = (*wrap)(result);
  return result;
}

Stmt Iteration::at(const Axis& axis, const Expr& value, Point point, const Body& body) {
  const Scope scope(*this);
  Prelude prelude;
  range_of(axis, point, prelude);
  Stmt result = define(axis, value, point, body);
  for (auto wrap = prelude.rbegin(); wrap != prelude.rend(); ++wrap) result = (*wrap)(result);
  return result;
}

Expr Iteration::bind(const std::string& label, const Expr& value, Prelude& prelude) {
  Expr simple = analyzer_.simplify(value);
  return simple->reads_memory ? name(label, simple, prelude) : simple;
}

Expr Iteration::name(const std::string& label, const Expr& value, Prelude& prelude) {
  if (value->args.empty()) return value;
  Expr variable = ir::Variable::make(label);
  analyzer_.assume(variable == value);
  enclosing_.push_back(ir::Let::make(variable, value, ir::no_op()));
  prelude.emplace_back([=](const Stmt& rest) { return ir::Let::make(variable, value, rest); });
  return variable;
}

Range Iteration::range_of(const Axis& axis, Point& point, Prelude& prelude) {
  if (const auto found = point.ranges.find(axis); found != point.ranges.end()) return found->second;
  const te::Relation* origin = stage_.origin_of(axis);
  Range range;
  if (origin == nullptr) {
    range = reduction_range(axis, point, prelude);
  } else if (const auto* split = std::get_if<te::Split>(origin)) {
    range = split_range(*split, axis, point, prelude);
  } else if (const auto* fuse = std::get_if<te::Fuse>(origin)) {
    const Expr outer = range_of(fuse->outer, point, prelude).extent;
    range = {0, outer * row_length(range_of(fuse->inner, point, prelude))};
  } else {
    const auto& balance = std::get<te::Balance>(*origin);
    range = axis.same_as(balance.part) ? Range{0, name(axis.name() + "s", balance.parts, prelude)}
                                       : item_range(balance, point, prelude);
  }
  range.extent = analyzer_.simplify(range.extent);
  if (ir::as_integer(range.extent)) range.usual = {};
  return point.ranges[axis] = range;
}

Range Iteration::reduction_range(const Axis& axis, const Point& point, Prelude& prelude) {
  const auto here = [&](const Expr& bound) {
    return ir::substitute(definitions_.inlined(bound), point.values);
  };
  const Expr begin = bind(axis.name() + ".begin", here(axis.begin()), prelude);
  // Offsets have been checked to be in order; any other pair of bounds may be the wrong way round.
  const Expr last = definitions_.offsets_of(axis) ? here(axis.end()) : max(here(axis.end()), begin);
  const Expr end = bind(axis.name() + ".end", last, prelude);
  analyzer_.assume(begin <= end);
  return {begin, end - begin};
}

Range Iteration::split_range(const te::Split& split, const Axis& axis, Point& point,
                             Prelude& prelude) {
  const Range parent = range_of(split.parent, point, prelude);
  const Expr size = chunk_size(split, parent);
  if (axis.same_as(split.outer))
    return {0, split.parts.defined() ? split.parts : ceil_div(parent.extent, size)};
  if (analyzer_.can_prove(split.parts.defined() ? size * split.parts == parent.extent
                                                : parent.extent % size == 0)) {
    return {0, size};
  }
  const Expr usual = ir::as_integer(size) ? size : Expr();
  if (!point.knows(split.outer)) {
    point.overshooting.push_back(axis);
    return {0, ir::as_integer(parent.extent) ? min(size, parent.extent) : size};
  }
  const Expr left = min(size, parent.extent - point.values.at(split.outer) * size);
  return {0, split.parts.defined() ? max(left, 0) : left, usual};
}

Range Iteration::item_range(const te::Balance& balance, Point& point, Prelude& prelude) {
  Range whole = range_of(balance.parent, point, prelude);
  if (analyzer_.can_prove(balance.parts == 1)) return whole;
  const Expr end = whole.begin + whole.extent;
  const BalancedPart part =
      find_part(balance, definitions_.inlined(balance.cost_before), whole.begin, end,
                point.values.at(balance.part), point.ranges.at(balance.part).extent);
  prelude.push_back(part.search);
  // The clamps change nothing, but tell the simplifier where the search's results lie.
  const Expr first =
      bind(balance.item.name() + ".begin", min(max(part.begin, whole.begin), end), prelude);
  const Expr last = bind(balance.item.name() + ".end", min(max(part.end, first), end), prelude);
  analyzer_.assume(whole.begin <= first && first <= last && last <= end);
  return {first, last - first};
}

Tail Iteration::policy_of(const te::Split& split) const {
  if (split.tail != Tail::kAuto) return split.tail;
  const std::vector<Axis> loops = stage_.loops_of(split.inner);
  const bool spread = std::any_of(loops.begin(), loops.end(), [&](const Axis& loop) {
    return is_spread(stage_.options_of(loop).kind);
  });
  return spread && ir::as_integer(split.factor) ? Tail::kMask : Tail::kGuard;
}

const te::Split* Iteration::split_with_tail(const Axis& axis, const Point& point) {
  const auto* split = std::get_if<te::Split>(stage_.origin_of(axis));
  if (split == nullptr || !axis.same_as(split->outer) || policy_of(*split) == Tail::kGuard ||
      point.ranges.count(split->inner) != 0) {
    return nullptr;
  }
  return analyzer_.can_prove(point.ranges.at(split->parent).extent % split->factor == 0) ? nullptr
                                                                                         : split;
}

Stmt Iteration::full_chunk(const te::Split& split, const Expr& chunk, Point point,
                           const Body& body) {
  point.ranges[split.inner] = {0, split.factor};
  return propagate(split.outer, chunk, std::move(point), body);
}

Stmt Iteration::tail(const te::Split& split, const Expr& chunk, Point point, const Body& body) {
  const Expr extent = point.ranges.at(split.parent).extent;
  const Expr left = analyzer_.simplify(extent % split.factor);
  const auto piece = [&](const Expr& begin, const Expr& length) {
    const Scope scope(*this);
    point.ranges[split.inner] = {analyzer_.simplify(begin), analyzer_.simplify(length)};
    // True by construction, but hard to prove; without it a stage inside would be clipped and
    // masked.
    const Expr first = chunk * split.factor + point.ranges[split.inner].begin;
    analyzer_.assume(0 <= first && first + point.ranges[split.inner].extent <= extent);
    return propagate(split.outer, chunk, point, body);
  };
  const Tail policy = ir::as_integer(left) ? Tail::kMask : policy_of(split);
  if (policy == Tail::kPeel) {
    for (const Axis& loop : stage_.loops_of(split.inner)) point.scalar_loops.push_back(loop);
  }
  if (policy != Tail::kHalve || point.whole_tails) return piece(0, left);

  // Each binary digit of the tail's length, down to one vector, is a piece.
  const int64_t lanes = working_lanes(stage_.outputs[0].dtype(), target_);
  std::vector<Stmt> pieces;
  for (int64_t size = ir::next_power_of_two(*ir::as_integer(split.factor)) / 2; size >= lanes;
       size /= 2) {
    const Expr below = left % (2 * size);
    pieces.push_back(when(below >= size, [&] { return piece(left - below, size); }));
  }
  const Expr rest = left % lanes;
  pieces.push_back(when(rest > 0, [&] { return piece(left - rest, rest); }));
  return ir::Sequence::make(pieces);
}

Stmt Iteration::define(const Axis& axis, const Expr& value, const Point& point, const Body& body) {
  const te::Split* split = split_with_tail(axis, point);
  if (split == nullptr) return propagate(axis, value, point, body);
  // The tail keeps `value` as its number, so that bounds inference sees it beside the full chunks.
  return when(
      value < point.ranges.at(split->parent).extent / split->factor,
      [&] { return full_chunk(*split, value, point, body); },
      [&] { return tail(*split, value, point, body); });
}

Stmt Iteration::propagate(const Axis& axis, const Expr& value, Point point, const Body& body) {
  point.values[axis] = value;
  if (const te::Permutation* permutation = stage_.permutation_of(axis))
    return take_turn(*permutation, std::move(point), body);
  const te::Relation* origin = stage_.origin_of(axis);
  if (origin == nullptr) return body(point);
  for (const Axis& sibling : te::made_by(*origin)) {
    if (!point.knows(sibling)) return body(point);
  }
  if (const auto* fuse = std::get_if<te::Fuse>(origin)) return unfuse(*fuse, point, body);
  if (const auto* balance = std::get_if<te::Balance>(origin)) {
    return define(balance->parent, point.values.at(balance->item), point, body);
  }
  const auto& split = std::get<te::Split>(*origin);
  const Range parent = point.ranges.at(split.parent);
  const Expr offset =
      point.values.at(split.outer) * chunk_size(split, parent) + point.values.at(split.inner);
  const auto inside = [&] {
    return define(split.parent, analyzer_.simplify(parent.begin + offset), point, body);
  };
  return te::contains(point.overshooting, split.inner) ? when(offset < parent.extent, inside)
                                                       : inside();
}

/// The axis has the number of a turn as its value, and gets the element of that turn.
Stmt Iteration::take_turn(const te::Permutation& permutation, Point point, const Body& body) {
  const Axis& axis = permutation.axis;
  const ir::BufferRef& order = permutation.order.buffer();
  const ir::BufferRef& turns = permutation.turns.buffer();
  const Expr turn = point.values.at(axis);
  const Expr element = point.values[axis] = ir::Variable::make(axis.name());
  const Stmt let = ir::Let::make(element, to_index(permutation.order(turn)), ir::no_op());
  const Scope scope(*this);
  analyzer_.assume_within(element, 0, axis.end());
  enclosing_.push_back(let);
  const Expr undone = ir::Load::make(turns, {element});
  // A stage that is computed inside has a loop of its own, over just this element.
  const Stmt inside = ir::rewrite_stmts(body(point), [&](const Stmt& node) {
    const auto* loop = ir::as<ir::For>(node);
    const bool is_single = loop != nullptr && loop->begin().same_as(element) &&
                           provably_equal(loop->end(), element + 1);
    return is_single ? ir::substitute(loop->body(), {{loop->variable, element}}) : node;
  });
  const Stmt rest = ir::rewrite_exprs(inside, [&](const Expr& node) {
    return ir::equal(node, undone) ? cast(node.type(), turn) : node;
  });
  if (!target_.checked) return enclose({let}, rest);
  // If `turns` undoes every turn, then no element comes twice, and so none is left out.
  const Stmt exists = ir::Assert::make(
      element, 0, axis.end() - 1,
      {order, "[", turn, "] is ", element, ", but must be in 0..", axis.end() - 1});
  const Stmt is_undone =
      ir::Assert::make(to_index(undone), turn, turn,
                       {turns, " must be the inverse of ", order, ", whose element ", turn, " is ",
                        element, ", but has ", to_index(undone), " there"});
  return enclose({let}, ir::Sequence::make({exists, is_undone, rest}));
}

/// What a fused loop steps over for each value of its outer axis. A GPU would rather leave a few
/// threads idle than divide by a variable.
Expr Iteration::row_length(const Range& inner) const {
  return target_.is_cuda() && inner.usual.defined() ? inner.usual : inner.extent;
}

Stmt Iteration::unfuse(const te::Fuse& fuse, const Point& point, const Body& body) {
  const Range outer = point.ranges.at(fuse.outer);
  const Range inner = point.ranges.at(fuse.inner);
  const auto define_both = [&](const Expr& quotient, const Expr& remainder) {
    return define(
        fuse.outer, analyzer_.simplify(outer.begin + quotient), point, [&](const Point& next) {
          return define(fuse.inner, analyzer_.simplify(inner.begin + remainder), next, body);
        });
  };
  const Expr fused = point.values.at(fuse.fused);
  if (const Expr length = row_length(inner); ir::as_integer(length)) {
    return when(fused % length < inner.extent,
                [&] { return define_both(fused / length, fused % length); });
  }

  if (ir::is_integer(outer.extent, 1)) return define_both(0, fused);

  // A division by a variable is slow, and hides the range of its result: name both results.
  const Expr quotient = ir::Variable::make(fuse.outer.name());
  const Expr remainder = ir::Variable::make(fuse.inner.name());
  const Scope scope(*this);
  analyzer_.assume_within(quotient, 0, outer.extent);
  analyzer_.assume_within(remainder, 0, inner.extent);
  // The clamp changes nothing, but tells bounds inference where the quotient lies.
  const std::vector<Stmt> lets{
      ir::Let::make(quotient, min(fused / inner.extent, outer.extent - 1), ir::no_op()),
      ir::Let::make(remainder, fused % inner.extent, ir::no_op())};
  const bool is_unrolled = std::any_of(enclosing_.begin(), enclosing_.end(), [&](const Stmt& s) {
    const auto* loop = ir::as<ir::For>(s);
    return loop != nullptr && loop->loop_kind == LoopKind::kUnrolled &&
           ir::uses(fused, loop->variable);
  });
  enclosing_.insert(enclosing_.end(), lets.begin(), lets.end());
  const Stmt rest =
      merged_again(define_both(quotient, remainder), quotient * inner.extent, remainder, fused);
  if (!is_unrolled || target_.is_cuda()) return enclose(lets, rest);
  // Names would keep the copies of a store apart, which are transposed together.
  return ir::substitute(rest, {{quotient, lets[0]->exprs[0]}, {remainder, lets[1]->exprs[0]}});
}

Stmt Iteration::when(const Expr& condition, const std::function<Stmt()>& then_case,
                     const std::function<Stmt()>& else_case) {
  const Expr test = analyzer_.simplify(condition);
  const auto arm = [&](const Expr& fact, const std::function<Stmt()>& make) {
    if (!make || ir::is_integer(fact, 0)) return ir::no_op();
    const Scope scope(*this);
    analyzer_.assume(fact);
    if (!ir::as_integer(fact)) enclosing_.push_back(ir::If::make(fact, ir::no_op()));
    return make();
  };
  Stmt taken = arm(test, then_case);
  Stmt other = arm(ir::negate(test), else_case);
  if (ir::as_integer(test)) return ir::is_integer(test, 1) ? taken : other;
  return ir::If::make(test, taken, other);
}

}  // namespace tulle::lowering
