// Formats that are fitted to one pattern by an inspector. docs/formats.md describes each.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tulle/sparse/pattern.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

/// A format, and the constants that its inspector works with. Those left out take defaults.
struct Layout {
  /// One of those in docs/internals/formats.md, such as "csr" or "panels".
  std::string format;
  Choices parameters;
};

/// What an inspector makes of a pattern. It serves any values, and lives on the host.
struct Inspection {
  /// With every parameter given.
  Layout layout;
  std::vector<runtime::NDArray> structure;
  /// For each stored value, its position in the CSR data, or -1 for padding. Absent if the values
  /// stay as they are.
  std::optional<runtime::NDArray> sources;
};

/// Throws ValueError for an unknown format or parameter, or a pattern too large for the format.
Inspection inspect(const sparse::Pattern& pattern, const Layout& layout);

/// The CSR `data`, which is compact and on the host, in the inspected order. Padding is zero.
runtime::NDArray arrange_values(const Inspection& inspection, const runtime::NDArray& data);

/// The placeholders for an inspected matrix.
struct LaidOutMatrix {
  Layout layout;
  Expr rows;
  Expr columns;
  Tensor values;
  std::vector<Tensor> structure;
};

/// Only the layout and the arrays' types are fixed, so a function serves every such matrix. `rows`
/// and `columns` may be variables.
LaidOutMatrix declare(const Inspection& inspection, DataType dtype, const Expr& rows,
                      const Expr& columns);

/// One stored entry, as it meets one element of the dense operand.
struct Term {
  Expr row;
  Expr column;
  /// The entry's value and that element, both in their sum_type.
  Expr value;
  Expr factor;
  /// The subscripts of the result that it goes into.
  std::vector<Expr> at;
};

/// A reduction over the stored entries of each row, for each column of a dense operand. Padding
/// takes no part, and an empty row gives the reducer's identity. By default it is the product.
struct Fold {
  /// After any batch axes: [columns, n] or [columns], or if transposed, [n, columns].
  Tensor dense;
  bool dense_transposed = false;
  /// Whether the result is [n, rows] rather than [rows, n] or [rows], after the same batch axes.
  bool result_transposed = false;
  /// Absent: value · factor. It must use the factor, and may read any other tensor.
  std::function<Expr(const Term&)> term;
  /// Of single values. Absent: the sum.
  std::optional<Reducer> reducer;
  /// What is stored for the `total` of a row. Absent: that total.
  std::function<Expr(const Expr& total, const std::vector<Expr>& at)> finish;
  int batch_axes = 0;
  /// Makes it a step of a scan, whose time is the one batch axis: step t reads dense[t - lag].
  std::optional<int> lag;
  std::string name = "product";
};

/// default_schedule gives it the loop nest of the matrix's format, and follows its `choices` unless
/// it is given others of the same names.
Tensor fold(const LaidOutMatrix& matrix, const Fold& fold, const Target& target,
            const Choices& choices = {});

/// The fold that is matrix · dense for `dense` [columns, n] or [columns]; with `transposed`,
/// dense · matrixᵀ for `dense` [n, columns]. The result is left in the type that it is summed in.
Tensor product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
               const Target& target, const Choices& choices = {});

/// The type of a product's result, and the one that it is summed in.
DataType product_type(DataType matrix, DataType dense);
DataType sum_type(DataType matrix, DataType dense);

}  // namespace tulle::topi
