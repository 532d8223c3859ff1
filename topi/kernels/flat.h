// Flat parallel loops over a matrix's arrays, in which adjacent GPU threads read adjacent elements.
#pragma once

#include <functional>
#include <vector>

#include "tulle/te/extern.h"

namespace tulle::topi {

/// sparse::index_type for sizes that may be variables. It leaves room for twice each, since
/// cuSPARSE 12.6 overflows close to the end of the range.
DataType index_type_for(const std::vector<Expr>& sizes);

/// How many digits of `bits` bits a non-negative `size` has. 0 has none.
Expr digit_count(const Expr& size, int bits);

/// One parallel loop that calls `body` with the subscripts of each element of `shape`.
void for_each_element(StmtBuilder& builder, const Shape& shape,
                      const std::function<void(const std::vector<Expr>&)>& body);

/// Where a row begins and ends, after a check that it lies within so many entries.
std::pair<Expr, Expr> checked_row(StmtBuilder& builder, const Tensor& indptr, const Expr& row,
                                  const Expr& entries);

/// The coordinate at `position`, after a check that it is below `columns`. `limit` may say in the
/// message why it must be.
Expr checked_column(StmtBuilder& builder, const Tensor& indices, const Expr& position,
                    const Expr& columns, std::vector<Operand> limit = {});

/// The first of 0..`count` - 1 for which `reached` holds, or else `count`, by bisection in `steps`
/// steps: at least digit_count(count, 1). Once true, `reached` must stay so.
Expr first_reached(StmtBuilder& builder, const Expr& count, const Expr& steps,
                   const std::function<Expr(const Expr&)>& reached);
/// The same for `first`..`last` - 1, in as few steps as their number needs.
Expr bisect(StmtBuilder& builder, const Expr& first, const Expr& last,
            const std::function<Expr(const Expr&)>& reached);

}  // namespace tulle::topi
