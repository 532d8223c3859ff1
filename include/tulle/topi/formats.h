// The arrays of CSR and BSR, as tensors.
#pragma once

#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// The stored entries of one matrix row, as a reduction domain.
struct RowEntries {
  /// The first runs over positions; any others are of constant extent.
  std::vector<Axis> axes;
  Expr column;
  Expr value;
};

/// A matrix in CSR form, or in BSR form if `data` has rank 3, laid out as in SciPy. Entries may be
/// unsorted, and duplicates add.
class CompressedRows {
 public:
  /// Throws unless the ranks, types and lengths fit together. `user` starts the message.
  CompressedRows(Tensor data, Tensor indices, Tensor indptr, const std::string& user = "sparse");

  const Tensor& data() const { return data_; }
  const Tensor& indices() const { return indices_; }
  const Tensor& indptr() const { return indptr_; }

  bool is_blocked() const { return data_.rank() == 3; }
  int64_t block_height() const { return block_height_; }
  int64_t block_width() const { return block_width_; }
  /// The rows of blocks; for CSR, the rows.
  Expr block_rows() const { return indptr_.shape()[0] - 1; }
  /// The stored blocks; for CSR, the entries.
  const Expr& positions() const { return data_.shape()[0]; }

  /// The entries of row `row_in_block` of block row `block_row`.
  RowEntries entries(const Expr& block_row, const Expr& row_in_block = 0) const;
  /// The work in the block rows before `block_row`, for Stage::balance. A row costs as much as two
  /// positions, since an empty one still writes its output.
  Expr cost_before(const Expr& block_row) const;

 private:
  Tensor data_;
  Tensor indices_;
  Tensor indptr_;
  int64_t block_height_ = 1;
  int64_t block_width_ = 1;
};

}  // namespace tulle::topi
