// The sparse operand of a definition.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tulle/topi/formats.h"
#include "tulle/topi/request.h"

namespace tulle::topi {

class MatrixSource;

struct FoldOptions {
  /// What the fold will be built for. A matrix in a graph knows that itself.
  Target target;
  /// That of the product whose precision the terms are to have, if the matrix is in a graph.
  std::optional<DataType> type;
  /// For a matrix in a graph, in place of the one that the planner would choose.
  std::optional<Layout> layout;
};

/// A matrix, or its transpose, with its own or other values. It is made of tensors in one format,
/// or stands for an input of a graph, which is laid out as each use asks.
///
/// `fold` and `product` run in any format. All that names single entries needs them in the order
/// of CSR, and throws ValueError for tensors in another format. Entries keep their numbers in a
/// transpose.
class SparseOperand {
 public:
  SparseOperand(const CompressedRows& matrix, const Expr& rows, const Expr& columns);
  SparseOperand(const LaidOutMatrix& matrix);  // NOLINT(google-explicit-constructor)
  explicit SparseOperand(std::shared_ptr<MatrixSource> source) : source_(std::move(source)) {}

  const MatrixSource& source() const { return *source_; }
  bool is_transposed() const { return transposed_; }
  const Expr& length(int axis) const;
  Shape shape() const { return {length(0), length(1)}; }
  const Expr& entries() const;
  DataType dtype() const;

  SparseOperand transposed() const;
  SparseOperand with_values(const Tensor& values) const;
  /// With its values in `dtype`.
  SparseOperand as_type(DataType dtype) const;
  /// With each row divided by the least power of two that is at least its length. That rounds
  /// nothing, and the sum of a row's terms is then no larger than the largest. For a graph's input.
  SparseOperand shrunk(DataType dtype) const;
  /// What `shrunk` multiplies each row by.
  Tensor row_scales() const;

  /// For each row, and each column of the dense operand, the reduction of the terms of its entries.
  Tensor fold(const Fold& fold, const FoldOptions& options = {}) const;
  /// Its product with `dense`, times `alpha` of rank 0, rounded to `dtype`.
  Tensor product(Side side, const Tensor& dense, DataType dtype, const ProductOptions& options = {},
                 const std::optional<Tensor>& alpha = {}) const;
  /// Its tensors in `layout`, for use with a dense operand of `dense_type`. Absent while a graph
  /// only finds out what its operators ask for. Throws ValueError if it is fixed in another layout.
  std::optional<LaidOutMatrix> in_layout(const Layout& layout, DataType dense_type) const;
  /// The number of entries in each row.
  Tensor row_lengths() const;

  /// One for each entry, by its number.
  Tensor values() const;
  /// The row (axis 0) or the column of each entry.
  Tensor coordinates(int axis) const;
  /// Row i has the positions from offsets[i] to offsets[i + 1].
  Tensor offsets() const;
  /// The number of the entry at a position.
  Expr entry_at(const Expr& position) const;
  /// Inside a compute of one's own: the reduction of `term(position)` over a row; or else the sum.
  Expr fold_row(const Expr& row, const std::function<Expr(const Expr&)>& term,
                const std::optional<Reducer>& reducer = {}) const;
  std::vector<Expr> fold_row(const Expr& row,
                             const std::function<std::vector<Expr>(const Expr&)>& terms,
                             const Reducer& reducer) const;
  /// Its arrays by position. `user` starts the message of an error.
  CompressedRows csr(const std::string& user) const;

  /// Which lines of the source `shrunk` has scaled, and the type that they then have.
  struct Shrinking {
    bool by_columns;
    DataType dtype;
  };

 private:
  Axis positions(const Expr& row) const;
  /// For a dense operand of `dense_shape`, whose result gets this operand's rows.
  std::optional<PlannedMatrix> planned(ProductRequest request, const Shape& dense_shape,
                                       const Target& target = {}) const;

  std::shared_ptr<MatrixSource> source_;
  std::optional<Tensor> given_;
  bool transposed_ = false;
  /// Set if its values are the matrix's own, scaled.
  std::optional<Shrinking> shrinking_;
};

}  // namespace tulle::topi
