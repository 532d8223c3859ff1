#include "tulle/topi/schedules.h"

#include "fusion.h"
#include "ops/extended.h"
#include "schedule/cpu/schedules.h"
#include "schedule/cuda/schedules.h"
#include "schedule/cuda/threads.h"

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

}  // namespace

Schedule default_schedule(const std::vector<Tensor>& outputs, const Target& target,
                          const Choices& choices) {
  std::vector<Operation> ops;
  ops.reserve(outputs.size());
  for (const Tensor& output : outputs) ops.push_back(output.op());
  Schedule schedule(ops);
  accumulate_extended_sums(schedule);
  const std::vector<FusedGroup> groups =
      (target.is_cuda() ? cuda::chain_layers : cpu::chain_layers)(
          schedule, fuse_stages(schedule, outputs, target), outputs, target, choices);
  for (const FusedGroup& group : groups) {
    const Anchor* anchor = group.product.defined() ? as_anchor(group.product.op()) : nullptr;
    if (anchor != nullptr) {
      anchor->schedule(schedule, group, target);
    } else if (group.is_serial) {
      schedule_serial(schedule[group.result], target);
    } else if (target.is_cuda() && group.product.defined()) {
      cuda::schedule_product(schedule, group, target, choices);
    } else if (target.is_cuda()) {
      cuda::schedule_dense(schedule, group, target);
    } else if (group.product.defined()) {
      cpu::schedule_product(schedule, group, target, choices);
    } else {
      cpu::schedule_dense(schedule, group, target);
    }
  }
  return schedule;
}

}  // namespace tulle::topi
