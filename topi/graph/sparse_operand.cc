#include "graph/sparse_operand.h"

#include <array>

#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/transform.h"

namespace tulle::topi::graph {
namespace {

using Name = ArrayRequest::Name;

constexpr std::array kArrayNames = {"data",           "indices",    "indptr",     "rows",
                                    "column_offsets", "by_columns", "row_scales", "column_scales",
                                    "data",           "sources",    "taps",       "starts"};

int64_t fixed_length(const Expr& length) { return constant_value(length).value_or(-1); }

}  // namespace

Tensor in_type(DataType dtype, const Tensor& x) {
  return x.dtype() == dtype ? x : cast_elements(x, dtype);
}

MatrixSource::MatrixSource(Shape shape, Expr entries, DataType dtype,
                           std::optional<std::vector<Part>> parts)
    : shape_(std::move(shape)),
      entries_(std::move(entries)),
      dtype_(dtype),
      parts_(std::move(parts)) {}

const Part* MatrixSource::answer(Demand demand) {
  demands_.push_back(std::move(demand));
  return parts_ ? &parts_->at(demands_.size() - 1) : nullptr;
}

Expr MatrixSource::length_of(const ArrayRequest& request) const {
  switch (request.name) {
    case Name::kIndptr: return shape_[0] + 1;
    case Name::kColumnOffsets: return shape_[1] + 1;
    case Name::kRowScales: return shape_[0];
    case Name::kColumnScales: return shape_[1];
    case Name::kFilterStarts: return count_filter_starts(request.form);
    default: return entries_;
  }
}

Tensor MatrixSource::array(const ArrayRequest& request) {
  Tensor& tensor = arrays_[request.key()];
  if (tensor.defined()) return tensor;
  const Name name = request.name;
  DataType dtype = DataType::signed_int(32);
  if (name == Name::kData || name == Name::kFilterData) dtype = dtype_;
  if (name == Name::kRowScales || name == Name::kColumnScales) dtype = DataType::floating(32);
  if (const Part* part = answer(request)) dtype = std::get<const runtime::NDArray*>(*part)->dtype();
  tensor = placeholder({length_of(request)}, dtype, kArrayNames.at(static_cast<size_t>(name)));
  return arguments_.emplace_back(tensor);
}

Tensor MatrixSource::product(const ProductDemand& demand, const Tensor& dense,
                             const std::optional<Tensor>& values, const Expr& rows,
                             const Scaling& scaling) {
  const Part* part = answer(demand);
  if (part == nullptr) {
    Shape shape = dense.shape();
    shape[summed_axis(demand.request.side, dense.rank())] = rows;
    return placeholder(shape, demand.request.result_type.value_or(dtype_));
  }
  const auto [result, arguments] =
      std::get<PreparedProduct>(*part).define(dense, values, rows, scaling);
  arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  return result;
}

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
  return array(transposed_ ? Name::kColumnScales : Name::kRowScales);
}

Tensor SparseOperand::values() const {
  Tensor own = given_ ? *given_ : array(Name::kData);
  if (!shrinking_) return own;
  const auto [by_columns, dtype] = *shrinking_;
  const Tensor lines = array(by_columns ? Name::kIndices : Name::kRows);
  const Tensor scales = array(by_columns ? Name::kColumnScales : Name::kRowScales);
  return elementwise("multiply", {cast_elements(own, dtype), take(scales, lines)});
}

Tensor SparseOperand::coordinates(int axis) const {
  return array((axis != 0) == transposed_ ? Name::kRows : Name::kIndices);
}

Lines SparseOperand::lines(int axis) const {
  if ((axis != 0) != transposed_) return {array(Name::kIndptr), entries(), {}};
  return {array(Name::kColumnOffsets), entries(), array(Name::kByColumns)};
}

Tensor SparseOperand::offsets() const {
  return array(transposed_ ? Name::kColumnOffsets : Name::kIndptr);
}

Tensor SparseOperand::in_row_order(const Tensor& entries) const {
  return transposed_ ? take_or_zero(entries, array(Name::kByColumns)) : entries;
}

CompressedRows SparseOperand::csr(const std::string& user) const {
  return {in_row_order(values()), in_row_order(coordinates(1)), offsets(), user};
}

SparseFilter SparseOperand::as_filter(const std::vector<int64_t>& kernel, int64_t groups,
                                      bool backward) const {
  if (kernel.empty() || kernel.size() > 2)
    throw ValueError("convolution: a sparse w needs one or two spatial axes");
  const FilterForm form{fixed_length(length(0)),
                        fixed_length(length(1)),
                        {kernel.size() == 2 ? kernel[0] : 1, kernel.back()},
                        groups,
                        backward};
  const auto part = [&](Name name) { return source_->array({name, form, transposed_}); };
  Tensor arranged;
  if (given_ || shrinking_) {
    const Tensor own = values();
    arranged = take(own, part(Name::kFilterSources));
  } else {
    arranged = part(Name::kFilterData);
  }
  return {form, arranged, part(Name::kFilterTaps), part(Name::kFilterStarts)};
}

Tensor SparseOperand::product(Side side, const Tensor& dense, DataType dtype,
                              const ProductOptions& options,
                              const std::optional<Tensor>& alpha) const {
  if (dense.rank() == 0)
    throw ValueError("matmul: the dense operand must have an axis, but has none");
  const bool on_right = side == Side::kRight;
  if (!provably_equal(length(on_right ? 0 : 1), dense.shape()[summed_axis(side, dense.rank())])) {
    throw ValueError("matmul: the shapes ", shape_text(on_right ? dense.shape() : shape()), " and ",
                     shape_text(on_right ? shape() : dense.shape()), " do not fit");
  }
  const ProductRequest request{side, {},     dense.dtype(), dtype, transposed_, given_.has_value(),
                               true, options};
  Scaling scaling;
  if (alpha) scaling.alpha = (*alpha)(std::vector<Expr>());
  return source_->product({request, dense.shape(), shrinking_}, dense, given_,
                          length(on_right ? 1 : 0), scaling);
}

}  // namespace tulle::topi::graph
