#include "tulle/topi/operand.h"

#include "ops/matrix_product.h"
#include "ops/matrix_source.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

using Array = MatrixArray;
using At = const std::vector<Expr>&;

/// Tensors that stand for nothing, on which a fold still finds its shape and type.
LaidOutMatrix stand_in(const SparseOperand& matrix, DataType dtype) {
  const DataType index = DataType::signed_int(32);
  return as_laid_out(
      {placeholder({matrix.entries()}, dtype), placeholder({matrix.entries()}, index),
       placeholder({matrix.length(0) + 1}, index)},
      matrix.length(0), matrix.length(1));
}

}  // namespace

SparseOperand::SparseOperand(const CompressedRows& matrix, const Expr& rows, const Expr& columns)
    : SparseOperand(as_laid_out(matrix, rows, columns)) {}

SparseOperand::SparseOperand(const LaidOutMatrix& matrix) : source_(source_of(matrix)) {}

const Expr& SparseOperand::length(int axis) const {
  return source_->shape()[(axis != 0) != transposed_];
}

const Expr& SparseOperand::entries() const { return source_->entries(); }

DataType SparseOperand::dtype() const {
  if (shrinking_) return shrinking_->dtype;
  return given_ ? given_->dtype() : source_->dtype();
}

SparseOperand SparseOperand::transposed() const {
  SparseOperand result = *this;
  result.transposed_ = !transposed_;
  return result;
}

SparseOperand SparseOperand::with_values(const Tensor& values) const {
  SparseOperand result = *this;
  result.given_ = values;
  result.shrinking_.reset();
  return result;
}

SparseOperand SparseOperand::as_type(DataType dtype) const {
  return dtype == this->dtype() ? *this : with_values(cast_elements(values(), dtype));
}

SparseOperand SparseOperand::shrunk(DataType dtype) const {
  SparseOperand result = shrinking_ ? with_values(values()) : *this;
  result.shrinking_ = {transposed_, dtype};
  // A product prepares the matrix's own values once, and takes any others at each call.
  return result.given_ ? with_values(result.values()) : result;
}

Tensor SparseOperand::row_scales() const {
  return source_->array(transposed_ ? Array::kColumnScales : Array::kRowScales);
}

std::optional<PlannedMatrix> SparseOperand::planned(ProductRequest request,
                                                    const Shape& dense_shape,
                                                    const Target& target) const {
  // X · A runs on the rows of Aᵀ.
  request.transposed = transposed_ != (request.side == Side::kRight);
  request.takes_values = given_.has_value();
  if (request.takes_values) request.values_type = values().dtype();
  return source_->laid_out({std::move(request), dense_shape, shrinking_}, *this, target);
}

Tensor SparseOperand::fold(const Fold& fold, const FoldOptions& options) const {
  ProductRequest request{
      fold.dense_transposed ? Side::kRight : Side::kLeft, {}, fold.dense.dtype(), options.type};
  if (fold.term || fold.reducer || fold.finish) request.work = Work::kFold;
  if (fold.batch_axes != 0) request.work = Work::kBatchedFold;
  request.layout = options.layout;
  const Shape& shape = fold.dense.shape();
  const Shape one_batch(shape.begin() + std::clamp(fold.batch_axes, 0, fold.dense.rank()),
                        shape.end());
  if (const auto plan = planned(request, one_batch, options.target))
    return topi::fold(plan->matrix, fold, plan->target, plan->choices);
  return topi::fold(stand_in(*this, options.type.value_or(dtype())), fold, {});
}

Tensor SparseOperand::product(Side side, const Tensor& dense, DataType dtype,
                              const ProductOptions& options,
                              const std::optional<Tensor>& alpha) const {
  if (dense.rank() == 0)
    throw ValueError("matmul: the dense operand must have an axis, but has none");
  const bool on_right = side == Side::kRight;
  const SparseOperand rows = on_right ? transposed() : *this;
  Shape result = dense.shape();
  Expr& summed = result[summed_axis(side, dense.rank())];
  if (!provably_equal(rows.length(1), summed)) {
    throw ValueError("matmul: the shapes ", shape_text(on_right ? dense.shape() : shape()), " and ",
                     shape_text(on_right ? shape() : dense.shape()), " do not fit");
  }
  summed = rows.length(0);
  ProductRequest request{side, {}, dense.dtype(), dtype};
  request.options = options;
  const std::optional<PlannedMatrix> plan = rows.planned(std::move(request), dense.shape());
  if (!plan) return placeholder(result, dtype);
  Scaling scaling;
  if (alpha) scaling.alpha = (*alpha)(std::vector<Expr>());
  return matrix_product(*plan, dense, on_right && dense.rank() > 1, scaling, dtype,
                        options.extended);
}

std::optional<LaidOutMatrix> SparseOperand::in_layout(const Layout& layout,
                                                      DataType dense_type) const {
  ProductRequest request{Side::kLeft, {}, dense_type};
  if (given_) request.result_type = product_type(dtype(), dense_type);
  request.layout = layout;
  const std::optional<PlannedMatrix> plan = planned(std::move(request), {length(1)});
  if (!plan) return {};
  const Layout& own = plan->matrix.layout;
  if (own.format != layout.format ||
      !std::includes(own.parameters.begin(), own.parameters.end(), layout.parameters.begin(),
                     layout.parameters.end())) {
    std::string wanted = layout.format;
    for (const auto& [name, value] : layout.parameters) wanted += concat(", ", name, "=", value);
    throw ValueError("the sparse operand's tensors must be inspected with ", wanted);
  }
  return plan->matrix;
}

Tensor SparseOperand::row_lengths() const {
  if (source_->has_arrays()) {
    const Tensor starts = offsets();
    return compute(
        {length(0)}, [&](At at) { return starts(at[0] + 1) - starts(at[0]); }, "row_lengths");
  }
  Fold counting{compute({length(1)}, [&](At) { return constant(dtype(), 1); }, "ones")};
  counting.term = [](const Term& term) { return cast(DataType::signed_int(64), term.factor); };
  counting.name = "row_lengths";
  return fold(counting);
}

Tensor SparseOperand::values() const {
  Tensor own = given_ ? *given_ : source_->array(Array::kData);
  if (!shrinking_) return own;
  const auto [by_columns, dtype] = *shrinking_;
  const Tensor lines = source_->array(by_columns ? Array::kIndices : Array::kRows);
  const Tensor scales = source_->array(by_columns ? Array::kColumnScales : Array::kRowScales);
  return elementwise("multiply", {cast_elements(own, dtype), take(scales, lines)});
}

Tensor SparseOperand::coordinates(int axis) const {
  return source_->array((axis != 0) == transposed_ ? Array::kRows : Array::kIndices);
}

Tensor SparseOperand::offsets() const {
  return source_->array(transposed_ ? Array::kColumnOffsets : Array::kIndptr);
}

Expr SparseOperand::entry_at(const Expr& position) const {
  return transposed_ ? to_index(source_->array(Array::kByColumns)(position)) - 1 : position;
}

Axis SparseOperand::positions(const Expr& row) const {
  const Tensor starts = offsets();
  return reduce_axis(starts(row), starts(row + 1), "p");
}

Expr SparseOperand::fold_row(const Expr& row, const std::function<Expr(const Expr&)>& term,
                             const std::optional<Reducer>& reducer) const {
  const Axis position = positions(row);
  return reducer ? reduce(*reducer, {term(position)}, {position})[0]
                 : sum(term(position), {position});
}

std::vector<Expr> SparseOperand::fold_row(
    const Expr& row, const std::function<std::vector<Expr>(const Expr&)>& terms,
    const Reducer& reducer) const {
  const Axis position = positions(row);
  return reduce(reducer, terms(position), {position});
}

CompressedRows SparseOperand::csr(const std::string& user) const {
  const auto by_position = [&](const Tensor& entries) {
    return transposed_ ? take_or_zero(entries, source_->array(Array::kByColumns)) : entries;
  };
  return {by_position(values()), by_position(coordinates(1)), offsets(), user};
}

}  // namespace tulle::topi
