// CSR and BSR arrays as they are, whose fold other formats also use for their rows.
#pragma once

#include "formats/format.h"
#include "tulle/topi/formats.h"

namespace tulle::topi::formats {

struct Rows {
  CompressedRows arrays;
  /// Whether long rows are cut into segments even if no choice asks for it.
  bool segmented = false;
  /// If they are not the matrix's rows in order: which row each is.
  std::function<Expr(const Expr&)> origin;
  /// For CSR that is stored in another order, but folded in the matrix's: the row in each place,
  /// and the place of each row.
  Tensor origins;
  Tensor places;
  /// For BSR, the matrix's rows if the last block row may reach past them.
  Expr count;
  /// For BSR, if defined: shaped like the values, and zero at the slots that take no part.
  Tensor mask;

  Expr entries() const {
    return arrays.positions() * (arrays.block_height() * arrays.block_width());
  }
  /// In positions, if the sizes are constants.
  std::optional<int64_t> mean_length() const {
    return constant_value(arrays.positions() / max(arrays.block_rows(), 1));
  }
};

/// The fold as generated code, with a row of the result for each of `rows`.
Tensor fold_rows(const Folding& folding, const Rows& rows);

inline bool calls_cusparse(const Target& target, DataType sum_type) {
  return target.uses("cusparse") && sum_type.is_inexact();
}

/// A product as an extern operation that checks the matrix, converts what cuSPARSE does not take,
/// and calls it.
Tensor cusparse_sums(const Folding& product, const CompressedRows& matrix);

class RowNest final : public FoldNest {
 public:
  /// `totals` is their stage, with the width innermost, if the definition gives them one.
  RowNest(const Folding& folding, Rows rows, const Tensor& totals)
      : FoldNest(folding, totals.defined() ? std::vector{totals} : std::vector<Tensor>()),
        rows_(std::move(rows)) {}

  const Rows& rows() const { return rows_; }
  Tensor place(const Placing& placing) const override;

  /// Gives the totals a stage of their own, with the width innermost, and returns them. What
  /// remains of the group is then one element-wise stage, that of its result.
  Tensor separate_totals(const Placing& placing) const;

 private:
  Rows rows_;
};

void place_on_cpu(const RowNest& nest, const Placing& placing);
Tensor place_on_gpu(const RowNest& nest, const Placing& placing);

}  // namespace tulle::topi::formats
