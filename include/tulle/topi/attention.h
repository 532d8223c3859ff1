// Products at the entries of a sparse pattern, and attention along them.
//
// Features are [nodes, width] or [nodes, heads, width], and values are then [entries] or
// [entries, heads]. `rows`, `columns` and `neighbours` have a coordinate for each entry. Operands
// have one floating type; a short one is worked on in float32 and rounded once.
#pragma once

#include "tulle/base/target.h"
#include "tulle/topi/lines.h"

namespace tulle::topi {

/// q[rows[e]] · k[columns[e]] for each entry e.
Tensor entry_dots(const Tensor& rows, const Tensor& columns, const Tensor& q, const Tensor& k);

/// For each line, the sum of weights[e] * x[neighbours[e]] over its entries: a sparse product in
/// which each head has values of its own.
Tensor weighted_neighbours(const Lines& lines, const Tensor& neighbours, const Tensor& weights,
                           const Tensor& x);

struct Attention {
  Lines lines;
  Tensor neighbours;
  /// [entries], the same for all heads.
  Tensor values;
  Tensor q;
  Tensor k;
  Tensor v;
  /// Of rank 0.
  Tensor scale;
};

/// For each line i, the mean of v[neighbours[e]] over its entries, weighted by the softmax of
/// values[e] * (q[i] · k[neighbours[e]]) * scale. An empty line gives zeros.
///
/// It needs default_schedule, under which a CPU thread keeps the scores of one line, and a GPU
/// none.
Tensor attention(const Attention& operands, const Target& target);

}  // namespace tulle::topi
