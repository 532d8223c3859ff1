// A matrix among a graph's inputs, as the source of sparse operands.
#pragma once

#include <map>
#include <variant>

#include "matrix/derived.h"
#include "tulle/topi/prepared.h"

namespace tulle::topi::graph {

/// What a definition asks of a matrix.
using Demand = std::variant<MatrixArray, LayoutDemand>;
/// What the matrix answers. The array lives as long as the matrix.
using Part = std::variant<const runtime::NDArray*, PreparedProduct>;

/// Without parts it only notes the demands, and answers with tensors that stand for nothing. With
/// the part for each of those, in turn, it answers with what the function will read.
class InputMatrix final : public MatrixSource {
 public:
  InputMatrix(Shape shape, Expr entries, DataType dtype,
              std::optional<std::vector<Part>> parts = {})
      : MatrixSource(std::move(shape), std::move(entries), dtype), parts_(std::move(parts)) {}

  Tensor array(MatrixArray name) override;
  std::optional<PlannedMatrix> laid_out(const LayoutDemand& demand, const SparseOperand& rows,
                                        const Target& target) override;

  const std::vector<Demand>& demands() const { return demands_; }
  /// The placeholders for the arrays of the parts, in order.
  const std::vector<Tensor>& arguments() const { return arguments_; }
  /// Those of them that an inspector has made, and that folds alone read.
  const std::vector<Tensor>& inspected() const { return inspected_; }

 private:
  Expr length_of(MatrixArray name) const;
  /// Null without parts.
  const Part* answer(Demand demand);

  std::optional<std::vector<Part>> parts_;
  std::vector<Demand> demands_;
  std::vector<Tensor> arguments_;
  std::vector<Tensor> inspected_;
  std::map<MatrixArray, Tensor> arrays_;
};

/// `x` itself, if it has that type.
Tensor in_type(DataType dtype, const Tensor& x);

}  // namespace tulle::topi::graph
