// A product of a SparseMatrix as a part of a larger definition.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tulle/topi/matrix.h"

namespace tulle::topi {

namespace matrix {
struct Selection;
}

/// The planned or tuned product, ready to be defined. It is cheap to make again, and to copy.
///
/// default_schedule finds the plan in the definition, so one function may hold many products. It
/// needs no index checks, and is quickest for target(), if each call passes operands() or
/// constants() of a product with the same recipe, and gives the variable sizes their true values.
class PreparedProduct {
 public:
  /// Plans and inspects, but compiles nothing and needs no device. Throws ValueError if the shape
  /// does not fit, and TypeError if the result's type is too narrow.
  PreparedProduct(const SparseMatrix& matrix, const ProductRequest& request);

  /// Equal for two products whose `define` makes the same of the same arguments and rows.
  std::string recipe() const;
  /// False once tuning may have changed the plan. The product stays right in any case.
  bool is_current() const;
  /// The matrix's, without index checks.
  const Target& target() const;
  /// The length of the result's axis that the matrix gives.
  int64_t rows() const;

  struct Definition {
    Tensor result;
    /// Placeholders, which must be arguments of the function.
    std::vector<Tensor> arguments;
  };

  /// `dense` has the rank and type that were asked for, and constant or variable lengths. `values`
  /// has rank 1, any type and the order of SparseMatrix::data. `rows` stands for rows(), so that a
  /// variable lets one function serve matrices of any size. An extended product takes `scaling`
  /// inside its one rounding.
  Definition define(const Tensor& dense, const std::optional<Tensor>& values = {},
                    const Expr& rows = {}, const Scaling& scaling = {}) const;

  struct Declaration {
    PlannedMatrix planned;
    /// As in Definition.
    std::vector<Tensor> arguments;
  };

  /// The matrix whose rows the result gets, for a `fold` in place of `define`.
  Declaration lay_out(const std::optional<Tensor>& values, const Expr& rows,
                      const Expr& columns) const;

  /// The arrays for Definition::arguments, on the matrix's device, where they are kept.
  std::vector<runtime::NDArray> operands() const;
  /// The same on the host, for Module::bind.
  std::vector<runtime::NDArray> constants() const;

 private:
  /// Whether given values are not in the order of the rows that the product runs on.
  bool turns_values() const;
  /// Whether the first argument is there: the matrix's values, or where to find the given ones.
  bool has_first_argument() const;
  DataType first_argument_type() const;
  Tensor arrange(const Tensor& values, const Tensor& first_argument) const;

  SparseMatrix matrix_;
  ProductRequest request_;
  /// The side of the matrix's contents whose rows the result gets.
  bool runs_transposed_;
  DataType value_type_;
  DataType result_type_;
  uint64_t epoch_;
  const matrix::Selection* selection_ = nullptr;
};

}  // namespace tulle::topi
