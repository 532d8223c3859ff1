// Checking and searching the arrays of CSR and BSR, in loops that are written out.
#pragma once

#include <vector>

#include "kernels/flat.h"
#include "tulle/topi/formats.h"

namespace tulle::topi {

/// The positions that both data and indices have.
Expr capacity(const CompressedRows& matrix);

/// Checks the two offsets of row `at`, and the coordinate at position `at` if the offsets use it,
/// where these exist. `at` from 0 to max(rows, capacity) covers the matrix.
void require_well_formed(StmtBuilder& builder, const CompressedRows& matrix, const Expr& at,
                         const Expr& columns, const std::vector<Operand>& limit = {});

/// The block row that holds `position`, which the offsets must use. `steps` is as in first_reached.
Expr row_of(StmtBuilder& builder, const CompressedRows& matrix, const Expr& position,
            const Expr& steps);

}  // namespace tulle::topi
