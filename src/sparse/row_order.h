// Brings the rows of a matrix from a file into the order that Csr promises.
#pragma once

#include "tulle/sparse/csr.h"

namespace tulle::sparse {

/// Sorts each row, and adds duplicates in the order given. Zeros stay stored. Throws ValueError for
/// a sum that overflows.
AnyCsr sort_and_add_duplicates(AnyCsr matrix);

}  // namespace tulle::sparse
