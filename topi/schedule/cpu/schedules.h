// Schedules for the llvm target.
#pragma once

#include "formats/inspected_product.h"
#include "schedule/fusion.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi::cpu {

/// A sparse product, with its epilogue on the finished tile.
void schedule_product(Schedule& schedule, const FusedGroup& group, const Target& target,
                      const Choices& choices);

// Its cases for the formats that have stages of their own. `output` has the product inlined.
void schedule_panels(Schedule& schedule, const Tensor& output, const layouts::PanelProduct& product,
                     const Target& target, const Choices& choices);
void schedule_sliced(Schedule& schedule, const Tensor& output,
                     const layouts::SlicedProduct& product);

/// As schedule_panels, where the product is inlined into the `packed` stage of the next one.
void schedule_panels_into(Schedule& schedule, const Tensor& packed,
                          const layouts::PanelProduct& product, const Target& target,
                          const Choices& choices);
/// Schedules each product whose result only the next one reads, if it can be stored in the tiles
/// that the next would pack it into. Returns the other groups.
std::vector<FusedGroup> chain_layers(Schedule& schedule, const std::vector<FusedGroup>& groups,
                                     const std::vector<Tensor>& outputs, const Target& target,
                                     const Choices& choices);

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
