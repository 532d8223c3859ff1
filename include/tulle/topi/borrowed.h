// Products with a matrix whose arrays stay its owner's, who may change them between two calls.
#pragma once

#include "tulle/runtime/ndarray.h"

namespace tulle::topi {

/// Compact vectors on the host. Entries come in any order, and duplicates add.
struct BorrowedMatrix {
  runtime::NDArray data;
  runtime::NDArray indices;
  runtime::NDArray indptr;
  /// Whether they are those of CSC, and not of CSR.
  bool by_columns = false;
};

/// out = matrix · dense, for compact arrays on the host that both have rank 1 or both rank 2. It
/// keeps nothing, and checks each offset and coordinate as it reads that: a bad one throws.
void multiply(const BorrowedMatrix& matrix, const runtime::NDArray& dense,
              const runtime::NDArray& out);

}  // namespace tulle::topi
