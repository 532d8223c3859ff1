// Stage::prefetch.
#include "lower/stage_nest.h"
#include "tulle/base/error.h"

namespace tulle::lowering {

// Up to here, the prefetches of one row are unrolled.
constexpr int64_t kMaxUnrolledLines = 16;

Stmt prefetch_ahead(const Tensor& tensor, const Stmt& body, const Expr& variable, int64_t distance,
                    NestContext& context) {
  if (context.definitions.is_inlined(tensor.buffer())) {
    throw ScheduleError("prefetch: ", tensor.name(), " is inlined, so it has no memory to fetch");
  }
  // Without the facts about this iteration, which would take the clamps away from the later one.
  ir::Analyzer analyzer;
  const std::optional<Box> box = context.region_of({tensor}, body);
  if (!box || box->empty()) return ir::no_op();
  std::vector<Range> ranges;
  for (const ir::Interval& read : *box) {
    if (!read.bounded()) {
      throw ScheduleError("prefetch: one iteration of ", variable, " may read anywhere along axis ",
                          ranges.size(), " of ", tensor.name(), "; prefetch at a loop further in");
    }
    const auto later = [&](const Expr& end) {
      return clamp_loads(ir::substitute(end, {{variable, variable + distance}}));
    };
    const Expr low = later(read.low);
    const Expr length = analyzer.simplify(later(read.high) - low + 1);
    const Expr& whole = tensor.shape()[ranges.size()];
    ranges.push_back(
        {low, ir::is_integer(length, 1) ? length : analyzer.simplify(min(length, whole))});
  }
  const int64_t per_line = Target::kCacheLineBytes / tensor.dtype().bytes();
  ranges.back().extent = context.analyzer.simplify(ceil_div(ranges.back().extent, per_line));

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
  return result;
}

}  // namespace tulle::lowering
