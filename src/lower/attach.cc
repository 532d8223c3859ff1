// Stage::compute_at: a producer and its storage, inside a consumer's loop.
#include <algorithm>

#include "ir/fold.h"
#include "lower/gpu/teams.h"
#include "lower/stage_nest.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::Team;

// Up to here, a length's constant bound is allocated in its place. A GPU has no other choice.
constexpr int64_t kMaxFixedLength = 1024;
constexpr int64_t kMaxFixedLengthOnGpu = 1 << 20;
constexpr int64_t kSharedMemoryBanks = 32;

/// Whether one thread reads adjacent elements of `buffer` side by side.
bool reads_runs(const Stmt& consumer, const ir::BufferRef& buffer) {
  return ir::any_stmt(consumer, [&](const Stmt& node) {
    const auto* loop = ir::as<ir::For>(node);
    if (loop == nullptr || !is_spread(loop->loop_kind)) return false;
    bool found = false;
    ir::for_each_expr(loop->body(), [&](const Expr& expr) {
      const auto* load = ir::as<ir::Load>(expr);
      if (load == nullptr || load->buffer != buffer || load->args.empty()) return;
      for (const auto& [atom, coefficient] : ir::Linear::of(load->args.back()).terms)
        found |= coefficient == 1 && atom.same_as(loop->variable);
    });
    return found;
  });
}

class Attachment {
 public:
  Attachment(const te::StageNode& stage, Team team, NestContext& context, const Stmt& consumer)
      : stage_(stage),
        team_(team),
        context_(context),
        is_read_in_runs_(team != Team::kThread && reads_runs(consumer, stage.outputs[0].buffer())) {
  }

  /// Works out the region and its storage, and makes the producer.
  void produce(const Box& box) {
    const ir::Analyzer::Scope scope(context_.analyzer);
    const size_t outer_count = context_.enclosing.size();
    std::vector<Range> region;
    for (size_t d = 0; d < box.size(); ++d) {
      const bool whole = std::count(stage_.covered.begin(), stage_.covered.end(), d) != 0;
      region.push_back(add_axis(stage_.op.axes()[d], whole ? ir::Interval() : box[d]));
    }
    if (extents_.size() > 1 && ir::as_integer(extents_.back()))
      extents_.back() = padded(*ir::as_integer(extents_.back()));
    producer_ = rebased(build_nest(stage_, region, context_));
    if (!ir::is_integer(exists_, 1)) producer_ = ir::If::make(exists_, producer_);
    context_.enclosing.resize(outer_count);
  }

  Stmt around(const Stmt& consumer) const {
    const Stmt barrier = ir::Barrier::make(team_);
    // The first barrier lets the readers of the previous contents finish.
    const Stmt fill =
        team_ == Team::kThread
            ? producer_
            : ir::Together::make(team_, ir::Sequence::make({barrier, producer_, barrier}));
    Stmt result = ir::Sequence::make({fill, rebased(consumer)});
    for (const Tensor& output : stage_.outputs)
      result = ir::Allocate::make(output.buffer(), extents_, result, team_);
    return with_bounds(result);
  }

  /// Iteration i of `loop` reads copy i % 2, and fills the other for iteration i + 1.
  Stmt around_double_buffered(const Stmt& consumer, const ir::For& loop) const {
    std::vector<Expr> extents = extents_;
    extents.insert(extents.begin(), 2);
    std::unordered_map<const ir::Buffer*, ir::BufferRef> copies;
    for (const Tensor& output : stage_.outputs) {
      const auto& both = copies[output.buffer().get()] =
          std::make_shared<const ir::Buffer>(output.name(), output.dtype());
      context_.outside_loop.push_back(ir::Allocate::make(both, extents, ir::no_op(), team_));
    }
    const auto in_copy = [&](const Stmt& stmt) {
      return with_bounds(ir::rewrite_accesses(stmt, [&](ir::Access& access) {
        if (copies.count(access.buffer.get()) == 0) return;
        access.buffer = copies.at(access.buffer.get());
        access.subscripts.insert(access.subscripts.begin(), (loop.variable - loop.begin()) % 2);
      }));
    };
    const Stmt barrier = ir::Barrier::make(team_);
    const Stmt fill = in_copy(producer_);
    const Stmt first =
        ir::If::make(loop.variable == loop.begin(), ir::Sequence::make({barrier, fill}));
    const Stmt next = ir::If::make(loop.variable + 1 < loop.end(),
                                   ir::substitute(fill, {{loop.variable, loop.variable + 1}}));
    return ir::Sequence::make(
        {ir::Together::make(team_, ir::Sequence::make({first, barrier, next})),
         in_copy(rebased(consumer))});
  }

 private:
  Range add_axis(const Axis& axis, const ir::Interval& read) {
    ir::Analyzer& analyzer = context_.analyzer;
    const Expr low = bind(axis.name() + ".low", read.low.defined() ? read.low : 0);
    if (!context_.target.is_cuda() && read.bounded() && provably_equal(read.low, read.high))
      return add_point(axis, low);
    const Expr high = bind(axis.name() + ".high", read.high.defined() ? read.high : axis.end() - 1);
    const Expr begin = analyzer.simplify(max(low, 0));
    const Expr extent = analyzer.simplify(max(min(high + 1, axis.end()) - begin, 0));
    // Storage that starts at the unclipped end gives a window the same subscripts everywhere.
    const int64_t limit = context_.target.is_cuda() ? kMaxFixedLengthOnGpu : kMaxFixedLength;
    const int64_t window = analyzer.upper_bound(high - low + 1).value_or(limit + 1);
    const int64_t width =
        window <= limit ? window : analyzer.upper_bound(extent).value_or(limit + 1);
    origin_.push_back(window <= limit ? low : begin);
    extents_.push_back(width <= limit ? Expr(std::max<int64_t>(width, 1)) : extent);
    if (context_.target.is_cuda() && !ir::as_integer(extents_.back())) {
      throw ScheduleError("compute_at: a GPU needs storage of constant size, but one iteration of ",
                          stage_.host_axis, " reads ", extent, " elements along the axis ", axis,
                          " of stage ", stage_.name());
    }
    return {begin, extent,
            ir::as_integer(extent) || !ir::as_integer(extents_.back()) ? Expr() : extents_.back()};
  }

  /// A branch in place of a clipped loop keeps the subscript constant, and so the stage in
  /// registers.
  Range add_point(const Axis& axis, const Expr& point) {
    const Expr inside = context_.analyzer.simplify(0 <= point && point < axis.end());
    exists_ = exists_ && inside;
    context_.analyzer.assume(inside && axis.end() > 0);
    if (!ir::as_integer(inside)) context_.enclosing.push_back(ir::If::make(inside, ir::no_op()));
    origin_.push_back(point);
    extents_.emplace_back(1);
    return {point, 1};
  }

  Expr bind(const std::string& name, const Expr& value) {
    Expr simple = context_.analyzer.simplify(value);
    if (!simple->reads_memory) return simple;
    Expr variable = ir::Variable::make(name);
    context_.analyzer.assume(variable == simple);
    context_.enclosing.push_back(
        bounds_.emplace_back(ir::Let::make(variable, simple, ir::no_op())));
    return variable;
  }

  /// The length of a row in storage. On the CPU no vector of it straddles two cache lines; in
  /// shared memory a column lies in different banks, as far as runs can stay aligned.
  int64_t padded(int64_t length) const {
    const int64_t lanes = context_.target.vector_lanes(stage_.outputs[0].dtype());
    if (context_.target.is_cuda()) {
      if (team_ == Team::kThread || length % kSharedMemoryBanks != 0) return length;
      return length + (is_read_in_runs_ ? lanes : 1);
    }
    return length < lanes ? ir::next_power_of_two(length) : ir::ceil_div(length, lanes) * lanes;
  }

  Stmt rebased(const Stmt& stmt) const {
    return ir::rewrite_accesses(stmt, [this](ir::Access& access) {
      if (context_.definitions.producer(access.buffer) != &stage_) return;
      for (size_t d = 0; d < origin_.size(); ++d)
        access.subscripts[d] = access.subscripts[d] - origin_[d];
    });
  }

  Stmt with_bounds(const Stmt& body) const { return enclose(bounds_, body); }

  const te::StageNode& stage_;
  Team team_;
  NestContext& context_;
  bool is_read_in_runs_;
  std::vector<Stmt> bounds_;
  std::vector<Expr> origin_;
  std::vector<Expr> extents_;
  Expr exists_ = ir::make_bool(true);
  Stmt producer_;
};

}  // namespace

Stmt attach(const te::StageNode& stage, const Stmt& consumer, const Expr& iteration,
            NestContext& context) {
  const Team team = team_of(stage, context.target);
  const Stmt innermost = context.enclosing.empty() ? Stmt() : context.enclosing.back();
  const TeamScope scope(context, team);
  const std::optional<Box> box = scope.region_of(stage, consumer);
  if (!box) return consumer;
  Attachment attachment(stage, team, context, consumer);
  attachment.produce(*box);
  // The copy of a body for a tail has no next iteration.
  if (!stage.double_buffered || ir::as<ir::Variable>(iteration) == nullptr)
    return attachment.around(consumer);
  const auto* loop = ir::as<ir::For>(innermost);
  if (team == Team::kThread || loop == nullptr || !loop->variable.same_as(iteration) ||
      loop->loop_kind != LoopKind::kSerial || context.enclosing.empty() ||
      !context.enclosing.back().same_as(innermost)) {
    throw ScheduleError("double_buffer: stage ", stage.name(),
                        " must be shared on a GPU, and computed at a serial loop whose every "
                        "iteration all threads run");
  }
  return attachment.around_double_buffered(consumer, *loop);
}

}  // namespace tulle::lowering
