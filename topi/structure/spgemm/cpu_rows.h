// The loops that count and fill the rows of a sparse product on a CPU.
//
// Both take a_indptr, a_indices, `cuts` (task i has the rows from cuts[i] up to cuts[i + 1]), the
// size `columns`, and b's pattern: b_indptr and b_indices, and perhaps its packed form.
#pragma once

#include "kernels/loops.h"

namespace tulle::topi::spgemm {

/// Packs the rows of b: a word is 64 adjacent columns, and its mask has a bit for each that is
/// stored. Row k has the `b_words` and `b_masks` from b_spans[2k] up to b_spans[2k + 1].
void pack_rows(const Frame& kernel);

/// Writes for each row of b whether it has the columns of the row before, plus one: `b_follows`.
void find_following_rows(const Frame& kernel);

/// Reads b_follows. Writes the product's `offsets`, and its `shifts`: 0 or 1 for a row that has the
/// columns of the one before plus that much, and otherwise -1.
void count_rows(const Frame& kernel);

/// Reads the product's `indptr`. Writes its `indices` from `shifts`, unless there are
/// `known_indices`, and its `values` if there are a_values and b_values.
void fill_rows(const Frame& kernel);

}  // namespace tulle::topi::spgemm
