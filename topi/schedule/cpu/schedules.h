// Schedules for the llvm target.
#pragma once

#include "schedule/fusion.h"

namespace tulle::topi::cpu {

/// The rows of a dense operand that one task packs for all threads, under the choice "shared".
constexpr int64_t kSharedPackRows = 1024;

/// As many threads as `work` multiply-adds of whole vectors are worth.
inline Expr threads_for(const Expr& work) {
  constexpr int64_t kWorkPerThread = 2048;
  return min(thread_count(), work / kWorkPerThread + 1);
}

/// A group without a product.
void schedule_dense(Schedule& schedule, const FusedGroup& group, const Target& target);

}  // namespace tulle::topi::cpu
