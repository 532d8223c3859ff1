// What a definition asks of the planner, and what it gets.
#pragma once

#include <optional>
#include <string>

#include "tulle/topi/layouts.h"

namespace tulle::topi {

/// Where the matrix A stands in a product. As in NumPy's matmul, the last two axes of the dense
/// operand take part, any before them are batch axes, and an operand of rank 1 is a vector.
enum class Side : uint8_t {
  kLeft,   ///< A · dense
  kRight,  ///< dense · A
};

/// How a product is to be computed. With either option, no library is called and nothing is tuned.
struct ProductOptions {
  /// As if computed in twice the precision and rounded once, with the products, alpha and beta.
  bool extended = false;
  /// "vector" (lanes share each row), "adaptive" (rows are binned by length), or empty for the
  /// planner's choice. Any other is a ValueError.
  std::string schedule;
};

/// What a matrix is laid out for. Only a product may call a library, or be tuned.
enum class Work : uint8_t {
  kProduct,
  kFold,         ///< Any other Fold without batch axes.
  kBatchedFold,  ///< One with batch axes, such as the step of a scan.
};

/// All that decides a product's plan, beside the matrix.
struct ProductRequest {
  Side side = Side::kLeft;
  /// Of a typical operand. Its batch axes and width steer the plan, and never a result.
  runtime::Shape dense_shape;
  DataType dense_type;
  /// Absent: SparseMatrix::result_type. A wider one makes the sums wider too.
  std::optional<DataType> result_type;
  /// Whether the factor is the matrix's transpose. Given values keep the matrix's own order.
  bool transposed = false;
  /// Whether the definition gets the values as a tensor, in place of the matrix's own.
  bool takes_values = false;
  /// Whether an open TuningScope may time plans, for which the target must be able to run here.
  bool may_tune = true;
  ProductOptions options;
  Work work = Work::kProduct;
  /// In place of the one that the planner would choose.
  std::optional<Layout> layout;
  /// That of the given values, if it is known. A GPU then leaves 16-bit floats as they are.
  std::optional<DataType> values_type;
  /// Whether the function may run on another machine, which need not have cuBLAS.
  bool is_portable = false;
};

/// A matrix in the layout that a request got, with the rest of its plan.
struct PlannedMatrix {
  LaidOutMatrix matrix;
  Target target;
  Choices choices;
};

/// Makes alpha · product + beta · addend of a product. A part that is undefined is left out.
struct Scaling {
  Expr alpha;
  Expr beta;
  /// Shaped like the product.
  Tensor addend;
};

}  // namespace tulle::topi
