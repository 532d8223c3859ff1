// The products of a SparseMatrix with dense arrays.
#include <algorithm>
#include <array>
#include <cmath>

#include "matrix/contents.h"
#include "matrix/operands.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi {
namespace {

using matrix::Epilogue;
using runtime::NDArray;
using runtime::Value;

constexpr const char* kDenseLabel = "matmul: the dense operand";
constexpr const char* kOutLabel = "matmul: out";

/// Of an array that has passed checked_array.
DataType dtype_of(const DLTensor& tensor) {
  return runtime::from_dl_type(tensor.dtype).value_or(DataType());
}

void expect_device(const DLTensor& tensor, const char* label, runtime::Device device) {
  if (runtime::device_of(tensor) == device) return;
  throw ValueError(label, " is on ", runtime::device_of(tensor).name(), ", but the matrix is on ",
                   device.name(), ". Move the array, or the matrix with to(target).");
}

/// `factor` as the kernel for a result of this type takes it.
Value checked_factor(const Value& factor, const char* name, DataType result) {
  if (!factor.is_integer() && factor.kind() != Value::Kind::kFloat) {
    throw TypeError("matmul: ", name, " must be a number, but is ", factor.describe());
  }
  const double number = factor.as_float();
  if (result.is_float()) {
    // What the kernel would round to 0 counts as 0, so that such a beta does not read `out`.
    if (result.bits < 64 && std::abs(number) <= 0x1p-150) return 0.0;
    if (result.bits == 64 || !std::isfinite(number) || std::abs(number) < 0x1.ffffffp127) {
      return factor;
    }
    throw ValueError("matmul: ", name, " is ", factor.describe(), ", which is too large for ",
                     result);
  }
  if (result.is_bool() && number != 0 && number != 1) {
    throw TypeError("matmul: ", name, " is ", factor.describe(),
                    ", but must be 0 or 1, because the result has dtype bool");
  }
  if (number != std::trunc(number)) {
    throw TypeError("matmul: ", name, " is ", factor.describe(),
                    ", but must be whole, because the ", "result has dtype ", result);
  }
  // The kernel cuts the factor to the result's width, where its arithmetic wraps in any case.
  const double end = std::ldexp(1.0, result.bits - 1);
  const bool is_exact = factor.kind() == Value::Kind::kInt && result.bits == 64;
  if (!is_exact &&
      (number < -end || number >= (result.is_signed() || result.bits == 64 ? end : 2 * end))) {
    throw ValueError("matmul: ", name, " is ", factor.describe(), ", which is too large for ",
                     result);
  }
  return factor.is_integer() ? factor.as_int() : static_cast<int64_t>(number);
}

/// Whether a matrix would be plain if it were transposed.
bool is_column_major(const DLTensor& tensor) {
  if (tensor.ndim != 2 || tensor.strides == nullptr) return false;
  std::array<int64_t, 2> shape{tensor.shape[1], tensor.shape[0]};
  std::array<int64_t, 2> strides{tensor.strides[1], tensor.strides[0]};
  DLTensor turned = tensor;
  turned.shape = shape.data();
  turned.strides = strides.data();
  return runtime::is_plain(turned);
}

/// One product whose arguments have been checked, and whose output has elements.
class Multiplication {
 public:
  /// It runs on the side `transposed` of `contents`, whose rows the output gets.
  Multiplication(const matrix::Contents& contents, bool transposed, const matrix::Task& task,
                 const Value& alpha, const Value& beta)
      : contents_(contents), transposed_(transposed), task_(task), alpha_(alpha), beta_(beta) {}

  void run(const DLTensor& dense, const DLTensor& out, int axis) {
    const matrix::Calls calls = matrix::calls_for(dense, axis);
    if (runtime::is_plain(dense) && runtime::is_plain(out)) return launch(calls, dense, out);
    if (calls.width > 1 && is_column_major(dense) && is_column_major(out)) {
      return launch({1, calls.width, !calls.transposed}, dense, out);
    }
    const NDArray source = NDArray::borrow(dense, nullptr, runtime::Access::kReadOnly);
    const NDArray destination = NDArray::borrow(out, nullptr);
    const NDArray plain_dense = made_plain(source, true);
    const NDArray plain_out = made_plain(destination, task_.epilogue == Epilogue::kBlend);
    launch(calls, plain_dense.tensor(), plain_out.tensor());
    if (!runtime::is_plain(out)) matrix::copy_elements(plain_out, destination, target());
  }

 private:
  const Target& target() const { return *contents_.setting().target; }

  NDArray made_plain(const NDArray& array, bool is_read) const {
    if (runtime::is_plain(array.tensor())) return array;
    NDArray plain = NDArray::empty(array.shape(), array.dtype(), array.device());
    if (is_read) matrix::copy_elements(array, plain, target());
    return plain;
  }

  /// Of `dense` and `out`, only the addresses and types count.
  void launch(const matrix::Calls& calls, DLTensor dense, DLTensor out) {
    task_.job.transposed = calls.transposed;
    task_.job.widths = class_of_width(calls.width);
    const matrix::Prepared& prepared =
        contents_.structure_for(transposed_, task_.job)
            .prepared(contents_.selected(transposed_, task_, calls.width), task_,
                      contents_.setting());
    const NDArray& values =
        contents_.values(transposed_, prepared.inspection, task_.job.matrix_type);

    const auto reshape = [&](DLTensor& tensor, std::array<int64_t, 2>& shape, int64_t length) {
      shape = {length, calls.width};
      if (calls.transposed) std::swap(shape[0], shape[1]);
      tensor.ndim = calls.width == 1 ? 1 : 2;
      tensor.shape = shape.data();
      tensor.strides = nullptr;
    };
    std::array<int64_t, 2> dense_shape{};
    std::array<int64_t, 2> out_shape{};
    reshape(dense, dense_shape, prepared.columns);
    reshape(out, out_shape, prepared.rows);
    for (int64_t call = 0; call < calls.count; ++call) {
      prepared.run(values, dense, out, alpha_, beta_);
      dense.byte_offset += prepared.columns * calls.width * task_.job.dense_type.bytes();
      out.byte_offset += prepared.rows * calls.width * task_.result_type.bytes();
    }
  }

  const matrix::Contents& contents_;
  bool transposed_;
  matrix::Task task_;
  Value alpha_;
  Value beta_;
};

}  // namespace

runtime::Shape SparseMatrix::result_shape(Side side, const DLTensor& dense) const {
  const int axis = matrix::contracted_axis(*this, side, runtime::checked_array(dense, kDenseLabel));
  runtime::Shape shape(dense.shape, dense.shape + dense.ndim);
  shape[axis] = side == Side::kLeft ? rows() : columns();
  return shape;
}

void SparseMatrix::matmul(Side side, const Value& dense, const Value& out, const Value& alpha,
                          const Value& beta, const ProductOptions& options) const {
  const DLTensor& x = runtime::checked_array(dense, kDenseLabel);
  const DLTensor& y = runtime::checked_array(out, kOutLabel);
  const int axis = matrix::contracted_axis(*this, side, x);
  const int64_t length = side == Side::kLeft ? rows() : columns();
  bool fits = y.ndim == x.ndim;
  for (int i = 0; fits && i < x.ndim; ++i) fits = y.shape[i] == (i == axis ? length : x.shape[i]);
  if (!fits) {
    throw ValueError(kOutLabel, " must have shape ",
                     runtime::shape_text(result_shape(side, x).data(), x.ndim), ", but has shape ",
                     runtime::shape_text(y.shape, y.ndim));
  }
  expect_device(x, kDenseLabel, device());
  expect_device(y, kOutLabel, device());
  runtime::check_output(out, kOutLabel, x, "the dense operand");

  const DataType dense_type = dtype_of(x);
  matrix::Task task{{}, dtype_of(y)};
  task.job.matrix_type = contents_->value_type(dense_type, task.result_type);
  task.job.dense_type = dense_type;
  task.job = with_options(task.job, options);
  const Value scale = checked_factor(alpha, "alpha", task.result_type.part());
  const Value keep = checked_factor(beta, "beta", task.result_type.part());
  if (scale.as_float() != 1) task.epilogue = Epilogue::kScale;
  if (keep.as_float() != 0) task.epilogue = Epilogue::kBlend;

  if (std::count(y.shape, y.shape + y.ndim, 0) > 0) return;
  // X · A is X · (Aᵀ)ᵀ, so it runs on the rows of the transpose.
  const bool runs_transposed = transposed_ != (side == Side::kRight);
  Multiplication(*contents_, runs_transposed, task, scale, keep).run(x, y, axis);
}

NDArray SparseMatrix::matmul(Side side, const Value& dense) const {
  const DLTensor& x = runtime::checked_array(dense, kDenseLabel);
  expect_device(x, kDenseLabel, device());
  NDArray out = NDArray::empty(result_shape(side, x), result_type(dtype_of(x)), device());
  matmul(side, dense, out);
  return out;
}

}  // namespace tulle::topi
