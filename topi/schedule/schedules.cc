#include "tulle/topi/schedules.h"

#include <any>
#include <unordered_map>

#include "schedule/contraction.h"
#include "schedule/cpu/schedules.h"
#include "schedule/cuda/schedules.h"
#include "schedule/cuda/threads.h"
#include "schedule/tiles.h"

namespace tulle::topi {
namespace {

/// Only the outputs are shared out.
void schedule_serial(Stage stage, const Target& target) {
  const std::vector<Axis> axes = stage.op().axes();
  if (target.is_cuda()) {
    cuda::one_thread_each(stage, axes);
  } else if (!axes.empty()) {
    stage.parallel(stage.fuse(axes));
  }
}

/// Before any stage is split off.
void accumulate_extended_sums(Schedule& schedule) {
  for (Stage& stage : schedule.stages()) {
    const auto* note = std::any_cast<ExtendedSums>(&stage.op().label().note);
    if (note == nullptr) continue;
    stage.accumulate(DataType::floating(64), note->method);
    for (const Tensor& sums : note->stages)
      schedule[sums].accumulate(DataType::floating(64), note->method);
  }
}

using NestsByResult = std::unordered_map<const te::OperationNode*, const LoopNest*>;

/// The nests whose result only one stage needs, so that its layout is free.
NestsByResult free_results(const Schedule& schedule, const std::vector<FusedGroup>& groups,
                           const std::vector<Tensor>& outputs, const Target& target) {
  std::unordered_map<const te::OperationNode*, int> readers;
  for (const Stage& stage : schedule.stages()) {
    for (const Tensor& input : stage.op().inputs()) ++readers[input.op().get()];
  }
  NestsByResult nests;
  for (const FusedGroup& group : groups) {
    const Operation op = group.result.op();
    if (group.product.defined() && !group.is_in_scan && readers[op.get()] == 1 &&
        op.outputs().size() == 1) {
      nests[op.get()] = nest_of(group.product.op(), target);
    }
  }
  for (const Tensor& output : outputs) nests.erase(output.op().get());
  return nests;
}

}  // namespace

Schedule default_schedule(const std::vector<Tensor>& outputs, const Target& target,
                          const Choices& choices) {
  std::vector<Operation> ops;
  ops.reserve(outputs.size());
  for (const Tensor& output : outputs) ops.push_back(output.op());
  Schedule schedule(ops);
  restate(schedule, target.is_cuda() ? cuda::in_whole_tiles(schedule)
                                     : choose_tiles(schedule, outputs, target));
  accumulate_extended_sums(schedule);
  std::vector<FusedGroup> groups = fuse_stages(schedule, outputs, target);
  if (!target.is_cuda()) cpu::enclose_row_blocks(schedule, groups, outputs, target);
  NestsByResult producers = free_results(schedule, groups, outputs, target);
  std::unordered_map<const te::OperationNode*, Tensor> destinations;
  // Consumers first, since each may make the stage that its producer writes.
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (group->product.defined()) {
      const LoopNest& nest = *nest_of(group->product.op(), target);
      const auto* source = nest.operand().defined() ? nest.operand().op().get() : nullptr;
      destinations[source] = nest.place({schedule, *group, target, choices, producers[source],
                                         destinations[group->result.op().get()]});
    } else if (group->is_serial) {
      schedule_serial(schedule[group->result], target);
    } else if (lies_in_tiles(group->result.op())) {
      cpu::schedule_in_tiles(schedule, *group, target);
    } else {
      (target.is_cuda() ? cuda::schedule_dense : cpu::schedule_dense)(schedule, *group, target);
    }
  }
  return schedule;
}

}  // namespace tulle::topi
