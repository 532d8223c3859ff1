// The loop nests of the operators on a pattern's entries. Each belongs to an element-wise stage
// that finishes the given ones.
#pragma once

#include "schedule/loop_nest.h"
#include "tulle/topi/operand.h"

namespace tulle::topi {

/// `dots` is [entries, heads...], and sums over the width.
SharedNest nest_of_dots(const Tensor& dots);

/// `totals` is [rows, heads...], and reduces over a row's positions.
SharedNest nest_of_totals(const SparseOperand& matrix, const Tensor& totals);

/// `sums` is [rows] or [rows, heads..., width], and reduces over a row's positions.
SharedNest nest_of_neighbours(const SparseOperand& matrix, const Tensor& sums);

/// `dots`, `scores` and `weights` are [rows, heads..., positions], of which a row reads only its
/// own.
struct KeptScores {
  Tensor dots;
  Tensor scores;
  Tensor greatest;
  Tensor weights;
  Tensor total;
  Tensor sums;
};

/// For a CPU: all stages run for one row and head at a time.
SharedNest nest_of_kept_scores(const SparseOperand& matrix, const KeptScores& stages);

}  // namespace tulle::topi
