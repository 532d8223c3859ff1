// Stage::prefetch.
#include "lower/stage_nest.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

// Up to here, the prefetches of one row are unrolled.
constexpr int64_t kMaxUnrolledLines = 16;
// The processor fetches a line's neighbour by itself, and a second request would only take a slot.
constexpr int64_t kBytesPerRequest = int64_t{2} * Target::kCacheLineBytes;

/// A subscript without the clamps to an axis of this length.
Expr unclamped(const Expr& subscript, const Expr& length) {
  const auto* clamp = ir::as<ir::Binary>(subscript);
  if (clamp == nullptr || (clamp->op != ir::BinaryOp::kMin && clamp->op != ir::BinaryOp::kMax))
    return subscript;
  const Expr limit = clamp->op == ir::BinaryOp::kMin ? length - 1 : Expr(0);
  if (provably_equal(clamp->a(), limit)) return unclamped(clamp->b(), length);
  return provably_equal(clamp->b(), limit) ? unclamped(clamp->a(), length) : subscript;
}

/// Keeps `expr` from reading outside any array. Where a subscript steps with `loop`, it is not
/// clamped in each iteration: `is_safe` gets the condition that the whole loop stays inside the
/// array.
Expr with_safe_loads(const Expr& expr, const ir::For* loop, Expr& is_safe) {
  const auto* load = ir::as<ir::Load>(expr);
  if (load == nullptr)
    return ir::map_args(expr,
                        [&](const Expr& part) { return with_safe_loads(part, loop, is_safe); });
  if (loop == nullptr || load->buffer->shape.size() != 1) return clamp_loads(expr);
  const Expr subscript = unclamped(load->offset(), load->buffer->shape[0]);
  const Expr shift = ir::Analyzer().simplify(subscript - loop->variable);
  if (shift->reads_memory || ir::uses(shift, loop->variable)) return clamp_loads(expr);
  const Expr fits = (0 <= loop->begin() + shift) & (loop->end() + shift <= load->buffer->shape[0]);
  if (!ir::any_expr(is_safe, [&](const Expr& part) { return ir::equal(part, fits); }))
    is_safe = is_safe & fits;
  return ir::Load::make(load->buffer, {subscript});
}

/// The innermost loop, if it is a serial one over `variable`.
const ir::For* serial_loop(const Expr& variable, const NestContext& context) {
  const auto* loop =
      context.enclosing.empty() ? nullptr : ir::as<ir::For>(context.enclosing.back());
  return loop != nullptr && loop->variable.same_as(variable) && loop->loop_kind == LoopKind::kSerial
             ? loop
             : nullptr;
}

}  // namespace

Stmt prefetch_ahead(const Tensor& tensor, const Stmt& body, const Expr& variable, int64_t distance,
                    NestContext& context) {
  if (context.definitions.is_inlined(tensor.buffer())) {
    throw ScheduleError("prefetch: ", tensor.name(), " is inlined, so it has no memory to fetch");
  }
  // Without the facts about this iteration, which would take the clamps away from the later one.
  ir::Analyzer analyzer;
  const std::optional<Box> box = context.region_of({tensor}, body);
  if (!box || box->empty()) return ir::no_op();
  const ir::For* loop = serial_loop(variable, context);
  Expr is_safe = ir::make_bool(true);
  std::vector<Range> ranges;
  for (const ir::Interval& read : *box) {
    if (!read.bounded()) {
      throw ScheduleError("prefetch: one iteration of ", variable, " may read anywhere along axis ",
                          ranges.size(), " of ", tensor.name(), "; prefetch at a loop further in");
    }
    const auto later = [&](const Expr& end) {
      return with_safe_loads(ir::substitute(end, {{variable, variable + distance}}), loop, is_safe);
    };
    const Expr low = later(read.low);
    const Expr length = analyzer.simplify(later(read.high) - low + 1);
    const Expr& whole = tensor.shape()[ranges.size()];
    const bool is_fixed = ir::as_integer(length) && !ir::as_integer(whole);
    ranges.push_back({low, is_fixed ? length : analyzer.simplify(min(length, whole))});
  }
  const int64_t per_line = kBytesPerRequest / tensor.dtype().bytes();
  Expr& lines = ranges.back().extent;
  lines = context.analyzer.simplify(ceil_div(lines, per_line));
  // A loop would cost more than one request too many.
  if (context.analyzer.can_prove(lines <= 1)) lines = 1;

  std::vector<Expr> steps;
  std::vector<Expr> subscripts;
  for (const Range& range : ranges) {
    steps.push_back(ir::Variable::make("line"));
    subscripts.push_back(range.begin + steps.back() * (&range == &ranges.back() ? per_line : 1));
  }
  Stmt result = ir::Prefetch::make(tensor.buffer(), subscripts);
  for (size_t d = ranges.size(); d-- > 0;) {
    const Expr extent = context.analyzer.simplify(ranges[d].extent);
    const bool few = ir::as_integer(extent).value_or(kMaxUnrolledLines + 1) <= kMaxUnrolledLines;
    result =
        ir::For::make(steps[d], 0, extent, few ? LoopKind::kUnrolled : LoopKind::kSerial, result);
  }
  return ir::If::make(is_safe, result);
}

}  // namespace tulle::lowering
