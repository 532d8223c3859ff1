// The loops that make the rows of a sparse product on a CPU. All take the factors' patterns.
#pragma once

#include "kernels/arithmetic.h"
#include "kernels/loops.h"

namespace tulle::topi::spgemm {

/// Packs the rows of b: a word is 64 adjacent columns, and its mask has a bit for each that is
/// stored. Row k has the `b_words` and `b_masks` from b_spans[2k] up to b_spans[2k + 1].
void pack_rows(const Frame& kernel);

/// Writes for each row of b whether it has the columns of the row before, plus one: `b_follows`.
void find_following_rows(const Frame& kernel);

/// The kernel for a NewPattern. Task i has the rows from cuts[i] up to cuts[i + 1], and b has so
/// many `columns` and may be packed. The count reads b_follows and writes `shifts`, which the fill
/// reads: 0 or 1 for a row that has the columns of the one before plus that much, and otherwise -1.
void write_rows(const Frame& kernel, const Arithmetic& arithmetic);

}  // namespace tulle::topi::spgemm
