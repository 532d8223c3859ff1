// Schedules for the cuda target.
#pragma once

#include "schedule/fusion.h"

namespace tulle::topi::cuda {

/// A group without a product: an element-wise stage, a reduction or a row pipeline.
void schedule_dense(Schedule& schedule, const FusedGroup& group, const Target& target);

/// Makes `readers` read a transposed copy of a matrix, which a kernel of its own makes.
void read_transposed(Schedule& schedule, const Tensor& matrix,
                     const std::vector<Operation>& readers);

}  // namespace tulle::topi::cuda
