// Flat parallel loops over a matrix's arrays, in which adjacent GPU threads read adjacent elements.
#pragma once

#include <functional>
#include <vector>

#include "tulle/te/extern.h"
#include "tulle/topi/formats.h"

namespace tulle::topi {

/// The positions that both data and indices have.
Expr capacity(const CompressedRows& matrix);

/// The narrower of int32 and int64 that is certain to hold each of `sizes`.
DataType index_type_for(const std::vector<Expr>& sizes);

/// How many digits of `bits` bits a non-negative `size` has. 0 has none.
Expr digit_count(const Expr& size, int bits);

/// One parallel loop that calls `body` with the subscripts of each element of `shape`.
void for_each_element(StmtBuilder& builder, const Shape& shape,
                      const std::function<void(const std::vector<Expr>&)>& body);

/// Checks the two offsets of row `at`, and the coordinate at position `at` if the offsets use it,
/// where these exist. `at` from 0 to max(rows, capacity) covers the matrix. `limit` says in a
/// message why coordinates must be below `columns`.
void require_well_formed(StmtBuilder& builder, const CompressedRows& matrix, const Expr& at,
                         const Expr& columns, const std::vector<Operand>& limit);

/// The first of 0..`count` - 1 for which `reached` holds, or else `count`, by bisection in `steps`
/// steps: at least digit_count(count, 1). Once true, `reached` must stay so.
Expr first_reached(StmtBuilder& builder, const Expr& count, const Expr& steps,
                   const std::function<Expr(const Expr&)>& reached);

/// The block row that holds `position`, which the offsets must use. `steps` is as above.
Expr row_of(StmtBuilder& builder, const CompressedRows& matrix, const Expr& position,
            const Expr& steps);

}  // namespace tulle::topi
