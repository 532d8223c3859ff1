// Products at the entries of a sparse pattern, and attention along them.
//
// Features are [nodes, width] or [nodes, heads, width], and values are then [entries] or
// [entries, heads]. They have one floating type; a short one is worked on in float32 and rounded
// once.
#pragma once

#include "tulle/topi/operand.h"

namespace tulle::topi {

/// q[i] · k[j] for each entry (i, j) of `a`.
Tensor entry_dots(const SparseOperand& a, const Tensor& q, const Tensor& k);

/// For each row of `a`, the sum of weights[e] * x[j] over its entries e, in the columns j: a sparse
/// product in which each head has values of its own.
Tensor weighted_neighbours(const SparseOperand& a, const Tensor& weights, const Tensor& x);

struct Attention {
  /// Its values are the same for all heads.
  SparseOperand a;
  Tensor q;
  Tensor k;
  Tensor v;
  /// Of rank 0.
  Tensor scale;
};

/// For each row i, the mean of v[j] over its entries (i, j), weighted by the softmax of
/// a[i, j] * (q[i] · k[j]) * scale. An empty row gives zeros.
///
/// It needs default_schedule, under which a CPU thread keeps the scores of one row, and a GPU none.
Tensor attention(const Attention& operands, const Target& target);

}  // namespace tulle::topi
