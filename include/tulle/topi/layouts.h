// Formats that are fitted to one pattern by an inspector. docs/formats.md describes each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tulle/sparse/pattern.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

/// A format, and the constants that its inspector works with. Those left out take defaults.
struct Layout {
  /// "csr", "bsr", "segments", "sorted", "binned", "panels" or "sliced".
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

/// matrix · dense for `dense` [columns, n] or [columns]; with `transposed`, dense · matrixᵀ for
/// `dense` [n, columns]. The result is left in the type that it is summed in. default_schedule
/// follows its `choices`, unless it is given others of the same names.
Tensor product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
               const Target& target, const Choices& choices = {});

/// The type of a product's result, and the one that it is summed in.
DataType product_type(DataType matrix, DataType dense);
DataType sum_type(DataType matrix, DataType dense);

}  // namespace tulle::topi
