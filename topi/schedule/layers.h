// Finding the products that hand their result to the next one alone.
#pragma once

#include <algorithm>
#include <vector>

#include "fusion.h"

namespace tulle::topi {

/// Whether only one stage needs the group's result, whose layout is then free.
inline bool has_one_reader(const FusedGroup& group, const Schedule& schedule,
                           const std::vector<Tensor>& outputs) {
  const auto times_in = [&](const std::vector<Tensor>& tensors) {
    return std::count_if(tensors.begin(), tensors.end(),
                         [&](const Tensor& tensor) { return tensor.op() == group.result.op(); });
  };
  int64_t readers = 0;
  for (const Stage& stage : schedule.stages()) readers += times_in(stage.op().inputs());
  return readers == 1 && times_in(outputs) == 0 && group.result.op().outputs().size() == 1;
}

}  // namespace tulle::topi
