// Formats that hand their padding, as zeros, to a dense multiplier.
//
// A zero that meets an infinity or NaN gives NaN, although an entry that is not stored takes no
// part. So a total that is finite is right, and any other is summed again from the stored entries.
#pragma once

#include "formats/folding.h"

namespace tulle::topi::formats {

/// The fold of a row over its stored entries, or where `skips` holds, over none.
using StoredFold = std::function<Expr(At batch, const Expr& row, const Expr& j, const Expr& skips)>;

/// Any fold, with no loop nest of its own.
Tensor fold_stored(const Folding& folding, const StoredFold& stored);

/// Whether the fold is one that a dense multiplier of a GPU can take.
bool is_dense_product(const Folding& folding);

/// Lays the result's loops over threads, and returns the innermost.
using ResultLoops = std::function<Axis(const Placing& placing, Stage result)>;

/// The product, given its `quick` totals. `stages` are those of them that `loops` schedules.
Tensor mended_product(const Folding& folding, const Folding::Total& quick, const StoredFold& stored,
                      std::vector<Tensor> stages, const ResultLoops& loops);

}  // namespace tulle::topi::formats
