#include "lower/definitions.h"

#include <algorithm>
#include <unordered_set>

#include "ir/analyzer.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;
using te::Placement;
using te::StageNode;

constexpr size_t kMaxStages = 20000;

Expr at(const StageNode& stage, const Expr& value, const std::vector<Expr>& subscripts) {
  ir::Substitution point;
  for (size_t d = 0; d < subscripts.size(); ++d) point[stage.op.axes()[d]] = subscripts[d];
  return ir::substitute(value, point);
}

}  // namespace

Definitions::Definitions(const te::ScheduleNode& schedule, View view) : schedule_(schedule) {
  if (schedule.stages.size() > kMaxStages) {
    throw ValueError("the schedule has ", schedule.stages.size(),
                     " stages, but a function can have at most ", kMaxStages,
                     "; build it in parts");
  }
  for (const auto& stage : schedule.stages) {
    guests_[stage.get()];
    if (stage->host != nullptr) guests_[stage->host].push_back(stage.get());
    const bool seen_through = view == View::kFromOutside &&
                              stage->placement == Placement::kAttached &&
                              stage->op->reduction() == nullptr;
    if (stage->placement == Placement::kInline || seen_through) {
      for (size_t i = 0; i < stage->outputs.size(); ++i) {
        inlined_values_[stage->outputs[i].buffer().get()] = inlined(stage->op.body()[i]);
      }
    }
    find_monotone_arrays(stage->op);
    if (stage->op.kind() == Operation::Kind::kScan) {
      find_members(*stage);
      check_members(*stage);
    }
  }
}

const StageNode* Definitions::producer(const ir::BufferRef& buffer) const {
  const auto found = schedule_.by_op.find(static_cast<const te::OperationNode*>(buffer->owner));
  return found == schedule_.by_op.end() ? nullptr : found->second;
}

bool Definitions::is_inlined(const ir::BufferRef& buffer) const {
  return inlined_values_.count(buffer.get()) != 0;
}

bool Definitions::is_vouched_for(const ir::BufferRef& buffer) const {
  const StageNode* stage = producer(buffer);
  return stage != nullptr && stage->trusted && stage->op.kind() == Operation::Kind::kPlaceholder;
}

Expr Definitions::inlined(const Expr& expr) const {
  if (inlined_values_.empty() || !expr->reads_memory) return expr;
  return ir::rewrite_exprs(expr, [this](const Expr& node) {
    const auto* load = as<ir::Load>(node);
    if (load == nullptr || !is_inlined(load->buffer)) return node;
    return at(*producer(load->buffer), inlined_values_.at(load->buffer.get()), load->subscripts());
  });
}

Expr Definitions::expand(const ir::Load& load) const {
  const StageNode& stage = *producer(load.buffer);
  return at(stage, stage.op.body()[Tensor(load.buffer).output_index()], load.subscripts());
}

std::optional<Offsets> Definitions::offsets_of(const Axis& axis) const {
  return te::offsets_in(inlined(axis.end() - axis.begin()));
}

void Definitions::find_monotone_arrays(const Operation& op) {
  for (const Axis& axis : op.reduce_axes()) {
    const std::optional<Offsets> offsets = offsets_of(axis);
    if (!offsets || !offsets->row().defined()) continue;
    const Tensor array(loaded(offsets->first)->buffer);
    if (array.op().kind() == Operation::Kind::kPlaceholder) monotone_.insert(array.buffer().get());
  }
}

void Definitions::find_members(const StageNode& scan) {
  const auto enrol = [&](const StageNode& stage, bool repeats) {
    const Member& member = members_.emplace(&stage, Member{&scan, repeats}).first->second;
    if (member.scan != &scan || member.repeats != repeats) {
      throw ValueError(scan.name(), ": ", stage.name(),
                       " has two parts in scans; each needs its own tensor");
    }
  };
  std::unordered_set<const StageNode*> recurrent;
  for (const Tensor& state : scan.op->stand_ins) {
    if (const StageNode* stage = producer(state.buffer())) {
      recurrent.insert(stage);
      enrol(*stage, false);
    }
  }
  for (const Tensor& update : scan.op->update) recurrent.insert(producer(update.buffer()));
  for (const auto& stage : schedule_.stages) {
    if (stage.get() == &scan) break;
    for (const Tensor& input : stage->op.inputs()) {
      if (recurrent.count(producer(input.buffer())) != 0) recurrent.insert(stage.get());
    }
    if (recurrent.count(stage.get()) != 0 && stage->op.kind() != Operation::Kind::kPlaceholder) {
      enrol(*stage, true);
    }
  }
  for (const Tensor& init : scan.op->init) enrol(*producer(init.buffer()), false);
}

void Definitions::check_members(const StageNode& scan) const {
  for (const auto& stage : schedule_.stages) {
    if (scan_of(*stage) != &scan) {
      for (const Tensor& input : stage->op.inputs()) {
        if (stage.get() != &scan && scan_of(*producer(input.buffer())) == &scan) {
          throw ValueError(stage->name(), " reads ", input.name(), ", which is part of the scan ",
                           scan.name(), "; read the scan's result instead");
        }
      }
    } else if (repeats(*stage) && stage->placement != Placement::kInline &&
               (stage->op.kind() != Operation::Kind::kCompute || stage->op.axes().empty() ||
                !provably_equal(stage->op.axes()[0].end(), scan.op.axes()[0].end()))) {
      throw ValueError(
          scan.name(), ": ", stage->name(),
          " depends on the state, so it must be a compute whose axis 0 is the time axis");
    }
  }
  for (const auto* tensors : {&scan.op->init, &scan.op->update}) {
    for (const Tensor& tensor : *tensors) {
      if (producer(tensor.buffer())->placement != Placement::kRoot) {
        throw ScheduleError(
            scan.name(), ": ", tensor.name(),
            " is stored in the scan's result, so it cannot be inlined or computed at a loop");
      }
    }
  }
}

const StageNode* Definitions::scan_of(const StageNode& stage) const {
  const auto found = members_.find(&stage);
  return found == members_.end() ? nullptr : found->second.scan;
}

bool Definitions::repeats(const StageNode& stage) const {
  const auto found = members_.find(&stage);
  return found != members_.end() && found->second.repeats;
}

}  // namespace tulle::lowering
