// A sparse value of a graph, as the definition of an operator sees it.
#pragma once

#include <map>
#include <memory>

#include "matrix/derived.h"
#include "tulle/topi/lines.h"
#include "tulle/topi/prepared.h"

namespace tulle::topi::graph {

using matrix::ArrayRequest;
using matrix::Shrinking;

/// A planned product, of the matrix as it is or shrunk.
struct ProductDemand {
  ProductRequest request;
  /// That of the dense operand, of which the plan makes the request's.
  Shape dense_shape;
  std::optional<Shrinking> shrinking;
};

/// What a definition asks of a matrix.
using Demand = std::variant<ArrayRequest, ProductDemand>;
/// What the matrix answers. The array lives as long as the matrix.
using Part = std::variant<const runtime::NDArray*, PreparedProduct>;

/// Gives the tensors of one matrix among a graph's inputs. Without parts it only notes the demands,
/// and answers with tensors that stand for nothing. With the part for each of those, in turn, it
/// answers with what the function will read.
class MatrixSource {
 public:
  MatrixSource(Shape shape, Expr entries, DataType dtype,
               std::optional<std::vector<Part>> parts = {});

  const Shape& shape() const { return shape_; }
  const Expr& entries() const { return entries_; }
  DataType dtype() const { return dtype_; }

  Tensor array(const ArrayRequest& request);
  Tensor product(const ProductDemand& demand, const Tensor& dense,
                 const std::optional<Tensor>& values, const Expr& rows, const Scaling& scaling);

  const std::vector<Demand>& demands() const { return demands_; }
  /// The placeholders for the arrays of the parts, in order.
  const std::vector<Tensor>& arguments() const { return arguments_; }

 private:
  Expr length_of(const ArrayRequest& request) const;
  /// Null without parts.
  const Part* answer(Demand demand);

  Shape shape_;
  Expr entries_;
  DataType dtype_;
  std::optional<std::vector<Part>> parts_;
  std::vector<Demand> demands_;
  std::vector<Tensor> arguments_;
  std::map<std::string, Tensor> arrays_;
};

/// The pattern of a matrix among the inputs, or its transpose, with its own or other values.
/// Entries keep the order of that matrix, also in its transpose.
class SparseOperand {
 public:
  explicit SparseOperand(std::shared_ptr<MatrixSource> source) : source_(std::move(source)) {}

  const MatrixSource& source() const { return *source_; }
  bool is_transposed() const { return transposed_; }
  const Expr& length(int axis) const { return source_->shape()[(axis != 0) != transposed_]; }
  Shape shape() const { return {length(0), length(1)}; }
  const Expr& entries() const { return source_->entries(); }
  DataType dtype() const;

  SparseOperand transposed() const;
  SparseOperand with_values(const Tensor& values) const;
  /// With its values in `dtype`.
  SparseOperand as_type(DataType dtype) const;
  /// With each row divided by the least power of two that is at least its length.
  SparseOperand shrunk(DataType dtype) const;
  /// What `shrunk` multiplies each row by.
  Tensor row_scales() const;

  Tensor values() const;
  /// The row or the column of each entry.
  Tensor coordinates(int axis) const;
  /// What a reduction along `axis` takes together: the columns for 0, and the rows for 1.
  Lines lines(int axis) const;
  /// Where each of its rows starts among the entries `in_row_order`.
  Tensor offsets() const;
  /// An element for each entry, row by row of the matrix as it is seen, transposed or not.
  Tensor in_row_order(const Tensor& entries) const;
  CompressedRows csr(const std::string& user) const;
  /// Arranged for a convolution, or with `backward` for the gradient of its input.
  SparseFilter as_filter(const std::vector<int64_t>& kernel, int64_t groups, bool backward) const;

  /// Its product with `dense`, times `alpha` of rank 0, in the layout that is planned for it.
  Tensor product(Side side, const Tensor& dense, DataType dtype, const ProductOptions& options = {},
                 const std::optional<Tensor>& alpha = {}) const;

 private:
  Tensor array(ArrayRequest::Name name) const { return source_->array({name}); }

  std::shared_ptr<MatrixSource> source_;
  std::optional<Tensor> given_;
  bool transposed_ = false;
  /// Set if its values are the matrix's own, scaled.
  std::optional<Shrinking> shrinking_;
};

/// `x` itself, if it has that type.
Tensor in_type(DataType dtype, const Tensor& x);

/// The axis of the dense operand that a sparse product sums over.
inline int summed_axis(Side side, int rank) {
  return std::max(rank - (side == Side::kRight ? 1 : 2), 0);
}

}  // namespace tulle::topi::graph
