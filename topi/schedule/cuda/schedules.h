// Schedules for the cuda target.
#pragma once

#include "schedule/fusion.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi::cuda {

/// A sparse product, with its epilogue on the finished sums.
void schedule_product(Schedule& schedule, const FusedGroup& group, const Target& target,
                      const Choices& choices);

/// Schedules consecutive products X·Wᵀ, of which each writes the transposed copy that the next
/// would make. Returns the other groups.
std::vector<FusedGroup> chain_layers(Schedule& schedule, const std::vector<FusedGroup>& groups,
                                     const std::vector<Tensor>& outputs, const Target& target,
                                     const Choices& choices);

/// A group without a product: an element-wise stage, a reduction or a row pipeline.
void schedule_dense(Schedule& schedule, const FusedGroup& group, const Target& target);

/// Makes `readers` read a transposed copy of a matrix, which a kernel of its own makes.
void read_transposed(Schedule& schedule, const Tensor& matrix,
                     const std::vector<Operation>& readers);

}  // namespace tulle::topi::cuda
