// What the definition of a sparse product tells its schedules.
#pragma once

#include <any>

#include "tulle/base/target.h"
#include "tulle/topi/formats.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

/// The note on the operation that gives a product its final layout.
struct Product {
  CompressedRows matrix;
  Tensor dense;
  /// Whether `dense` is [width, K] rather than [K, width] or [K].
  bool dense_transposed;
  /// Whether the result is [width, rows] rather than [rows, width] or [rows].
  bool result_transposed;
  /// For BSR, the sums as [block rows, block height, width], which the operation only rearranges.
  Tensor blocks;
  /// For BSR, the matrix's rows if the last block row may reach past them.
  Expr rows;
  /// For BSR, if defined: shaped like the values, and zero at the slots that take no part.
  Tensor mask;
  /// Whether long rows are cut into segments even if no choice asks for it.
  bool segmented = false;
  /// For its schedule.
  Choices choices;

  bool is_vector() const { return dense.rank() == 1; }
  Expr width() const { return is_vector() ? 1 : dense.shape()[dense_transposed ? 0 : 1]; }
  Expr entries() const {
    return matrix.positions() * (matrix.block_height() * matrix.block_width());
  }
  /// In positions, if the sizes are constants.
  std::optional<int64_t> mean_row_length() const {
    return constant_value(matrix.positions() / max(matrix.block_rows(), 1));
  }
  /// Of the loops of a stage that is laid out like the result.
  Axis row_axis(const std::vector<Axis>& loops) const { return loops[result_transposed ? 1 : 0]; }
  Axis column_axis(const std::vector<Axis>& loops) const {
    return loops[result_transposed ? 0 : 1];
  }
  Expr depth() const { return dense.shape()[dense_transposed ? 1 : 0]; }
};

/// The product as a compute, left in the type that it is summed in.
Tensor generated_sums(Product product, const std::string& name = "product");

inline bool calls_cusparse(const Target& target, DataType sum_type) {
  return target.uses("cusparse") && sum_type.is_float();
}

/// As generated_sums, or by cuSPARSE, which knows nothing of `rows` and `mask`.
Tensor product_sums(const Product& product, const Target& target,
                    const std::string& name = "product");

/// Null unless `op` is a sparse product.
inline const Product* as_product(const Operation& op) {
  return std::any_cast<Product>(&op.label().note);
}

}  // namespace tulle::topi
