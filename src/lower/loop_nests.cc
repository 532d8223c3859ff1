#include "lower/loop_nests.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "ir/verifier.h"
#include "lower/check_placement.h"
#include "lower/gpu/launch.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using Kind = Operation::Kind;
using te::Placement;
using te::StageNode;

// Each temporary nests the rest of the function, and passes recurse over that.
constexpr int kMaxTemporaries = 2000;

/// `stmt` with each of `from` replaced by the tensor at the same place in `to`.
Stmt redirect(const Stmt& stmt, const std::vector<Tensor>& from, const std::vector<Tensor>& to) {
  const auto replace = [&](ir::BufferRef& buffer) {
    const auto found = std::find(from.begin(), from.end(), Tensor(buffer));
    if (found != from.end()) buffer = to[found - from.begin()].buffer();
  };
  const Stmt accesses =
      ir::rewrite_accesses(stmt, [&](ir::Access& access) { replace(access.buffer); });
  return ir::rewrite_stmts(accesses, [&](const Stmt& node) {
    const auto* call = ir::as<ir::CallExtern>(node);
    if (call == nullptr) return node;
    std::vector<ir::Piece> arguments = call->arguments();
    for (ir::Piece& piece : arguments) {
      if (auto* buffer = std::get_if<ir::BufferRef>(&piece)) replace(*buffer);
    }
    std::vector<ir::BufferRef> outputs = call->outputs;
    std::for_each(outputs.begin(), outputs.end(), replace);
    return ir::CallExtern::make(call->name, arguments, outputs);
  });
}

/// When an Assert, perhaps inside branches, fails.
Expr failure_of(const Stmt& check) {
  if (const auto* branch = ir::as<ir::If>(check))
    return branch->condition() && failure_of(branch->then_case());
  const ir::Assert& bounds = *ir::as<ir::Assert>(check);
  return bounds.value() < bounds.low() || bounds.value() > bounds.high();
}

std::vector<Range> whole(const StageNode& stage) {
  std::vector<Range> region;
  for (const Axis& axis : stage.op.axes()) region.push_back({0, axis.end()});
  return region;
}

class FunctionBuilder {
 public:
  FunctionBuilder(const Definitions& definitions, const Signature& signature, const Target& target)
      : definitions_(definitions),
        signature_(signature),
        context_{definitions, target, signature.facts()} {}

  Stmt build() {
    for (const auto& stage : stages()) check_shapes(*stage);
    PlacedChecks checks = place_checks(signature_, context_);
    // Equal layers have equal conditions, and only the first of those can fail.
    std::unordered_set<Expr, ir::ExprHash, ir::ExprEqual> seen;
    for (const Stmt& check : checks.preconditions) {
      if (seen.insert(failure_of(check)).second) preconditions_.push_back(check);
    }
    Stmt body = ir::no_op();
    for (auto stage = stages().rbegin(); stage != stages().rend(); ++stage) {
      if ((*stage)->placement != Placement::kRoot || (*stage)->op.kind() == Kind::kPlaceholder ||
          definitions_.scan_of(**stage) != nullptr) {
        continue;
      }
      body = with_storage((*stage)->outputs,
                          ir::Sequence::make({ir::Sequence::make(checks.ahead[stage->get()]),
                                              root(**stage), body}));
    }
    for (const ir::BufferRef& offsets : context_.assumed_monotone) {
      if (context_.target.checked && !definitions_.is_vouched_for(offsets))
        preconditions_.push_back(check_monotone(offsets));
    }
    preconditions_.push_back(body);
    body = ir::Sequence::make(preconditions_);
    for (const ir::BufferRef& buffer : ir::free_names(body).buffers) {
      if (!signature_.has(buffer)) explain_missing(buffer);
    }
    return context_.target.is_cuda() ? launch_parallel_loops(body) : body;
  }

 private:
  const std::vector<std::unique_ptr<StageNode>>& stages() const {
    return definitions_.schedule().stages;
  }

  void require(const Expr& value, const Expr& low, const Expr& high,
               const std::vector<ir::Piece>& message) {
    if (context_.analyzer.can_prove(low <= value && value <= high)) return;
    preconditions_.push_back(ir::Assert::make(value, low, high, message));
    context_.analyzer.assume(low <= value);
  }

  void check_shapes(const StageNode& stage) {
    for (const Tensor& tensor : stage.outputs) {
      for (const Expr& length : tensor.shape()) {
        if (context_.analyzer.can_prove(length >= 0)) continue;
        require(length, 0, std::numeric_limits<int64_t>::max(),
                {"a length of ", tensor.buffer(), concat(" is ", length, " = "), length,
                 ", which is negative"});
      }
    }
    if (stage.op.kind() == Kind::kScan) {
      const Axis& time = stage.op.axes()[0];
      require(
          time.begin(), 0, time.end(),
          {stage.name() + " has ", time.begin(), " initial rows, but only ", time.end(), " rows"});
    }
  }

  Stmt with_storage(const std::vector<Tensor>& tensors, Stmt body) {
    for (const Tensor& tensor : tensors) {
      if (signature_.has(tensor.buffer())) continue;
      if (++temporaries_ > kMaxTemporaries) {
        throw ValueError("a function can store at most ", kMaxTemporaries,
                         " temporaries, but the schedule has more; build it in parts");
      }
      body = ir::Allocate::make(tensor.buffer(), tensor.shape(), body);
    }
    return body;
  }

  Stmt root(const StageNode& stage) {
    if (stage.op.kind() == Kind::kCompute) return build_nest(stage, whole(stage), context_);
    if (stage.op.kind() == Kind::kScan) return scan(stage);
    const Stmt body = ir::rewrite_stmts(stage.op->statement, [&](const Stmt& node) {
      return !context_.target.checked && ir::as<ir::Assert>(node) != nullptr ? ir::no_op() : node;
    });
    return redirect(body, stage.op->stand_ins, stage.outputs);
  }

  /// The inits, the updates and the states are all rows of the result.
  Stmt scan(const StageNode& stage) {
    const Axis& axis = stage.op.axes()[0];
    const Expr time = ir::Variable::make(axis.name());
    std::vector<Stmt> start;
    std::vector<Stmt> step;
    std::vector<Tensor> temporaries;
    for (const auto& member : stages()) {
      if (definitions_.scan_of(*member) != &stage || member->placement != Placement::kRoot ||
          member->op.kind() != Kind::kCompute) {
        continue;
      }
      const ir::Analyzer::Scope scope(context_.analyzer);
      std::vector<Range> region = whole(*member);
      if (definitions_.repeats(*member)) {
        context_.analyzer.assume_within(time, axis.begin(), axis.end());
        region[0] = {time, 1};
      }
      (definitions_.repeats(*member) ? step : start)
          .push_back(build_nest(*member, region, context_));
      std::copy_if(member->outputs.begin(), member->outputs.end(), std::back_inserter(temporaries),
                   [&](const Tensor& t) {
                     return std::count(stage.op->init.begin(), stage.op->init.end(), t) +
                                std::count(stage.op->update.begin(), stage.op->update.end(), t) ==
                            0;
                   });
    }
    start.push_back(
        ir::For::make(time, axis.begin(), axis.end(), LoopKind::kSerial, ir::Sequence::make(step)));
    Stmt body = with_storage(temporaries, ir::Sequence::make(start));
    for (const auto* rows : {&stage.op->init, &stage.op->update, &stage.op->stand_ins})
      body = redirect(body, *rows, stage.outputs);
    return body;
  }

  [[noreturn]] void explain_missing(const ir::BufferRef& buffer) const {
    const StageNode* stage = definitions_.producer(buffer);
    if (stage == nullptr || stage->op.kind() == Kind::kPlaceholder) {
      throw ValueError("the definition reads ", buffer->name, ", which is not among the arguments");
    }
    if (stage->placement == Placement::kAttached) {
      throw ScheduleError("compute_at: stage ", stage->name(), " is computed inside the loop ",
                          stage->host_axis, " of stage ", stage->host->name(),
                          ", but is read outside that loop");
    }
    if (stage->placement == Placement::kInline) {
      throw ScheduleError("compute_inline: stage ", stage->name(),
                          " is read by an extern, so it must be stored");
    }
    throw ScheduleError("stage ", stage->name(), " is read before it is computed");
  }

  const Definitions& definitions_;
  const Signature& signature_;
  NestContext context_;
  std::vector<Stmt> preconditions_;
  int temporaries_ = 0;
};

}  // namespace

Stmt build_loop_nests(const Definitions& definitions, const Signature& signature,
                      const Target& target) {
  return FunctionBuilder(definitions, signature, target).build();
}

}  // namespace tulle::lowering
