#include "tulle/topi/prepared.h"

#include "expect.h"
#include "matrix/contents.h"
#include "matrix/operands.h"
#include "matrix/tuning.h"
#include "ops/matrix_product.h"

namespace tulle::topi {

using runtime::NDArray;

PreparedProduct::PreparedProduct(const SparseMatrix& matrix, const ProductRequest& request)
    : matrix_(matrix),
      request_(request),
      runs_transposed_(matrix.transposed_ != turns_values()),
      result_type_(request.result_type ? *request.result_type
                                       : matrix.result_type(request.dense_type)),
      epoch_(plan_epoch()) {
  const matrix::Contents& contents = *matrix.contents_;
  value_type_ = request.takes_values ? sum_type(result_type_, result_type_)
                                     : contents.value_type(request.dense_type, result_type_);
  if (request.takes_values && target().is_cuda() && result_type_.is_float() &&
      request.values_type == result_type_)
    value_type_ = result_type_;
  DLTensor dense = {};
  dense.ndim = static_cast<int>(request_.dense_shape.size());
  dense.shape = request_.dense_shape.data();
  const int axis = matrix::contracted_axis(request.transposed ? matrix.transposed() : matrix,
                                           request.side, dense);
  const matrix::Calls calls = matrix::calls_for(dense, axis);
  // A definition lays all its batches side by side.
  int64_t width = 0;
  if (__builtin_mul_overflow(calls.count, calls.width, &width)) width = INT64_MAX;
  const bool is_transposed = request.side == Side::kRight && width > 1;
  Job job{value_type_, request.dense_type, is_transposed, class_of_width(width)};
  job.work = request.work;
  job.is_portable = request.is_portable && target().is_cuda();
  const matrix::Task task{with_options(job, request.options), result_type_};
  const matrix::Structure& structure = contents.structure_for(runs_transposed_, task.job);
  if (request.layout) {
    selection_ = &structure.fixed(*request.layout, task);
  } else if (request.takes_values || !request.may_tune) {
    // Given values would have to be reordered in each call, and an export is no use of the matrix.
    selection_ =
        &structure.selected(contents.request(runs_transposed_, task, width), request.may_tune);
  } else {
    selection_ = &contents.selected(runs_transposed_, task, width);
  }
}

std::string PreparedProduct::recipe() const {
  std::string text = selection_->recipe + (request_.side == Side::kLeft ? "; left" : "; right");
  if (request_.takes_values)
    text += has_first_argument() ? "; values at " + first_argument_type().name() : "; values";
  return text;
}

bool PreparedProduct::is_current() const { return epoch_ == plan_epoch(); }

const Target& PreparedProduct::target() const { return *matrix_.contents_->setting().target; }

int64_t PreparedProduct::rows() const {
  return turns_values() ? matrix_.columns() : matrix_.rows();
}

bool PreparedProduct::turns_values() const {
  return request_.transposed != (request_.side == Side::kRight);
}

bool PreparedProduct::has_first_argument() const {
  return !request_.takes_values || turns_values() || selection_->inspection.sources;
}

DataType PreparedProduct::first_argument_type() const {
  return request_.takes_values ? matrix_.pattern().indptr.dtype() : value_type_;
}

Tensor PreparedProduct::arrange(const Tensor& values, const Tensor& first_argument) const {
  expect_rank("matmul", "the values", values, 1);
  expect_equal("matmul", "the number of values", values.shape()[0], "that of the matrix's entries",
               matrix_.entries());
  const auto value = [&](const std::vector<Expr>& at) {
    if (constant_value(values.shape()[0]) == 0) return constant(value_type_, 0);
    if (!has_first_argument()) return cast(value_type_, values(at));
    const Expr number = to_index(first_argument(at));
    return select(number > 0, cast(value_type_, values(number - 1)), constant(value_type_, 0));
  };
  return compute(first_argument.shape(), value, "arranged");
}

PreparedProduct::Definition PreparedProduct::define(const Tensor& dense,
                                                    const std::optional<Tensor>& values,
                                                    const Expr& rows,
                                                    const Scaling& scaling) const {
  expect_rank("matmul", "the dense operand", dense, static_cast<int>(request_.dense_shape.size()));
  if (dense.dtype() != request_.dense_type) {
    throw TypeError("matmul: the product was prepared for an operand of ", request_.dense_type,
                    ", but got ", dense.dtype());
  }
  const bool on_right = request_.side == Side::kRight;
  const int axis = std::max(dense.rank() - (on_right ? 1 : 2), 0);
  const Expr& columns = dense.shape()[axis];
  expect_equal("matmul", "the summed length of the dense operand", columns, "that of the matrix",
               request_.dense_shape[axis]);
  if (rows.defined()) expect_equal("matmul", "rows", rows, "the matrix's number", this->rows());

  const auto [planned, arguments] =
      lay_out(values, rows.defined() ? rows : Expr(this->rows()), columns);
  return {matrix_product(planned, dense, on_right && dense.rank() > 1, scaling, result_type_,
                         request_.options.extended),
          arguments};
}

PreparedProduct::Declaration PreparedProduct::lay_out(const std::optional<Tensor>& values,
                                                      const Expr& rows, const Expr& columns) const {
  if (values.has_value() != request_.takes_values) {
    throw ValueError("matmul: the product was prepared ", values ? "without" : "for",
                     " given values, but got ", values ? "some" : "none");
  }
  LaidOutMatrix laid_out = declare(selection_->inspection, value_type_, rows, columns);
  std::vector<Tensor> arguments = laid_out.structure;
  Tensor first = laid_out.values;
  if (values) {
    first = placeholder(first.shape(), first_argument_type(), "entry_numbers");
    laid_out.values = arrange(*values, first);
  }
  if (has_first_argument()) arguments.insert(arguments.begin(), first);
  const Job job = with_options({value_type_, request_.dense_type}, request_.options);
  return {{laid_out, matrix::target_for(job, target()), selection_->plan.choices}, arguments};
}

std::vector<NDArray> PreparedProduct::operands() const {
  const matrix::Contents& contents = *matrix_.contents_;
  const matrix::Structure& structure = contents.structure(runs_transposed_);
  const Inspection& inspection = selection_->inspection;
  const runtime::Device device = contents.setting().device;
  std::vector<NDArray> arrays;
  if (!request_.takes_values) {
    arrays.push_back(contents.values(runs_transposed_, inspection, value_type_));
  } else if (has_first_argument()) {
    arrays.push_back(structure.placed(
        contents.structures().entry_numbers(matrix_.transposed_, runs_transposed_, inspection),
        device));
  }
  for (NDArray& array : structure.placed(inspection, contents.setting()))
    arrays.push_back(std::move(array));
  return arrays;
}

std::vector<NDArray> PreparedProduct::constants() const {
  const matrix::Contents& contents = *matrix_.contents_;
  const Inspection& inspection = selection_->inspection;
  std::vector<NDArray> arrays = inspection.structure;
  if (has_first_argument()) {
    arrays.insert(
        arrays.begin(),
        request_.takes_values
            ? contents.structures().entry_numbers(matrix_.transposed_, runs_transposed_, inspection)
            : contents.arranged(runs_transposed_, inspection, value_type_));
  }
  return arrays;
}

}  // namespace tulle::topi
