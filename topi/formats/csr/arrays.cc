#include "formats/csr/arrays.h"

#include "expect.h"

namespace tulle::topi {

CompressedRows::CompressedRows(Tensor data, Tensor indices, Tensor indptr, const std::string& user)
    : data_(std::move(data)), indices_(std::move(indices)), indptr_(std::move(indptr)) {
  if (data_.rank() != 1 && data_.rank() != 3) {
    throw ValueError(user, ": data must have rank 1 (CSR) or 3 (BSR), but has rank ", data_.rank());
  }
  for (const auto& [role, array] : {std::pair("indices", indices_), std::pair("indptr", indptr_)}) {
    expect_rank(user, role, array, 1);
    if (!array.dtype().is_integer())
      throw TypeError(user, ": ", role, " must hold integers, but is ", array.dtype());
  }
  expect_equal(user, "the length of data", positions(), "that of indices", indices_.shape()[0]);
  if (constant_value(indptr_.shape()[0]) == 0)
    throw ValueError(user, ": indptr needs one entry more than there are rows, but is empty");
  if (!is_blocked()) return;
  block_height_ = constant_value(data_.shape()[1]).value_or(0);
  block_width_ = constant_value(data_.shape()[2]).value_or(0);
  if (block_height_ < 1 || block_width_ < 1) {
    throw ValueError(user, ": the blocks of data must have a constant, positive size, but are ",
                     data_.shape()[1], " by ", data_.shape()[2]);
  }
}

RowEntries CompressedRows::entries(const Expr& block_row, const Expr& row_in_block) const {
  const Axis position = reduce_axis(indptr_(block_row), indptr_(block_row + 1), "position");
  const Expr coordinate = to_index(indices_(position));
  if (!is_blocked()) return {{position}, coordinate, data_(position)};
  const Axis column = reduce_axis(0, block_width_, "column");
  return {{position, column},
          coordinate * block_width_ + column,
          data_(position, row_in_block, column)};
}

Expr CompressedRows::cost_before(const Expr& block_row) const {
  return to_index(indptr_(block_row)) + 2 * block_row;
}

Expr capacity(const CompressedRows& matrix) {
  return min(matrix.positions(), matrix.indices().shape()[0]);
}

void require_well_formed(StmtBuilder& builder, const CompressedRows& matrix, const Expr& at,
                         const Expr& columns, const std::vector<Operand>& limit) {
  const Tensor& indptr = matrix.indptr();
  const Expr rows = matrix.block_rows();
  const Expr entries = capacity(matrix);
  builder.when(at < rows, [&] { checked_row(builder, indptr, at, entries); });
  builder.when(at < entries && to_index(indptr(0)) <= at && at < to_index(indptr(rows)),
               [&] { checked_column(builder, matrix.indices(), at, columns, limit); });
}

Expr row_of(StmtBuilder& builder, const CompressedRows& matrix, const Expr& position,
            const Expr& steps) {
  return first_reached(builder, matrix.block_rows(), steps, [&](const Expr& row) {
    return position < to_index(matrix.indptr()(row + 1));
  });
}

}  // namespace tulle::topi
