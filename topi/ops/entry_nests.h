// The loop nests of the operators on a pattern's entries. Each belongs to an element-wise stage
// that finishes the given ones.
#pragma once

#include "schedule/fusion.h"
#include "tulle/topi/lines.h"

namespace tulle::topi::graph {

/// `dots` is [entries, heads...], and sums over the width.
Anchor nest_of_dots(const Tensor& dots);

/// `totals` is [lines, heads...], and reduces over a line's positions.
Anchor nest_of_totals(const Lines& lines, const Tensor& totals);

/// `sums` is [lines, heads..., width], and reduces over a line's positions.
Anchor nest_of_neighbours(const Lines& lines, const Tensor& sums);

/// `dots`, `scores` and `weights` are [lines, heads..., positions], of which a line reads only its
/// own.
struct KeptScores {
  Tensor dots;
  Tensor scores;
  Tensor greatest;
  Tensor weights;
  Tensor total;
  Tensor sums;
};

/// For a CPU: all stages run for one line and head at a time.
Anchor nest_of_kept_scores(const Lines& lines, const KeptScores& stages);

/// For a GPU: a warp works out each of `dots` together, and then adds its score to `state`.
Anchor nest_of_running_scores(const Tensor& dots, const Tensor& scores, const Tensor& state);

}  // namespace tulle::topi::graph
