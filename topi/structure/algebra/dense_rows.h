// Conditions on two matrices that are so full that comparing all elements is quicker than a merge.
#pragma once

#include "kernels/new_pattern.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::algebra {

bool suit_dense_rows(const SparseMatrix& a, const SparseMatrix& b);

/// The elements for which the operator `name` is true, in `type`. `operands` has the a_data,
/// a_indices and a_indptr of `a`, and the same of b.
NewPattern true_in_dense_rows(const std::string& name, DataType type, const SparseMatrix& a,
                              Loops operands);

}  // namespace tulle::topi::algebra
