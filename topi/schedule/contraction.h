// The stages of a dense matrix product, as its schedules see them.
#pragma once

#include "schedule/fusion.h"

namespace tulle::topi {

/// One operand's elements, [batch..., rows, depth] or [batch..., depth, columns].
struct ContractionOperand {
  Tensor tensor;
  /// Whether it only repeats elements that are in memory.
  bool is_copy = false;
  /// Whether those that are adjacent in memory run down its columns, rather than along its rows.
  bool is_transposed = false;
};

/// The stage sums left[..., i, k] * right[..., k, j]. Its axes end with i and j, and the others
/// are independent products.
struct ContractionOperands {
  ContractionOperand left;
  ContractionOperand right;
};

namespace cpu {
/// `sums` is the product's work, and `result` its epilogue.
void schedule_contraction(Schedule& schedule, Stage result, Stage sums,
                          const ContractionOperands& operands, const Target& target);
}  // namespace cpu

namespace cuda {
void schedule_contraction(Schedule& schedule, Stage result, Stage sums,
                          const ContractionOperands& operands);
}  // namespace cuda

}  // namespace tulle::topi
