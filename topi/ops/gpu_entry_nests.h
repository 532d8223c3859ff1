// The GPU's kernels for the nests of entry_nests.h, which says what the stages are.
#pragma once

#include "tulle/te/schedule.h"
#include "tulle/topi/operand.h"

namespace tulle::topi::gpu_entries {

/// A warp takes 32 entries at a time: up to 8 lanes share as many entries, with 128 bits each.
void place_dots(Stage result, Stage dots, const Target& target);

// In these two, the far parts of long rows are reduced first, by a kernel of their own.

/// A warp takes a row, 32 entries at a time.
void place_totals(Schedule& schedule, const Stage& result, const SparseOperand& matrix,
                  const Tensor& totals);

/// Lanes lie across the width, with 128 bits each.
void place_neighbours(Schedule& schedule, const Stage& result, const SparseOperand& matrix,
                      const Tensor& sums, const Target& target);

}  // namespace tulle::topi::gpu_entries
