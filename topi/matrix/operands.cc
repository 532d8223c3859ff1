#include "matrix/operands.h"

#include <algorithm>

#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi::matrix {

using runtime::NDArray;

int contracted_axis(const SparseMatrix& matrix, Side side, const DLTensor& dense) {
  if (dense.ndim == 0) {
    throw ValueError("matmul: the dense operand must have at least one axis, but is a scalar");
  }
  const bool is_left = side == Side::kLeft;
  const int axis = is_left ? std::max(dense.ndim - 2, 0) : dense.ndim - 1;
  const int64_t wanted = is_left ? matrix.columns() : matrix.rows();
  if (dense.shape[axis] == wanted) return axis;
  throw ValueError("matmul: the matrix has shape (", matrix.rows(), ", ", matrix.columns(),
                   "), so the dense operand on its ", is_left ? "right" : "left",
                   " must have length ", wanted, " on axis ", axis, ", but has ", dense.shape[axis],
                   " (its shape is ", runtime::shape_text(dense.shape, dense.ndim), ")");
}

Calls calls_for(const DLTensor& dense, int axis) {
  const auto elements = [&](int begin, int end) {
    int64_t count = 1;
    for (int i = begin; i < end; ++i) {
      if (__builtin_mul_overflow(count, std::max<int64_t>(dense.shape[i], 1), &count)) {
        return INT64_MAX;
      }
    }
    return count;
  };
  const int64_t before = elements(0, axis);
  const int64_t after = elements(axis + 1, dense.ndim);
  // With nothing after the axis, all that is before it is one batch of row vectors.
  return after > 1 ? Calls{before, after, false} : Calls{1, before, before > 1};
}

void copy_elements(const NDArray& from, const NDArray& to, const Target& target) {
  const auto is_aligned = [](const NDArray& array) {
    return reinterpret_cast<uintptr_t>(array.data()) % array.dtype().alignment() == 0;
  };
  if (to.size() == 0) return;
  // copy_from would take a GPU's strided arrays through the host, and wait.
  if (target.is_cuda() && is_aligned(from) && is_aligned(to)) {
    return copy_kernel(to.rank(), to.dtype(), target)(from, to);
  }
  // In a transposing copy, strips keep the cache lines of the strided side in use.
  constexpr int64_t kStrip = 32;
  const int64_t length = to.shape().back();
  const int64_t from_step = from.strides().back();
  const int64_t to_step = to.strides().back();
  if (to.size() < kStrip * length || std::max(std::abs(from_step), std::abs(to_step)) < kStrip) {
    return to.copy_from(from);
  }
  runtime::Shape shape = to.shape();
  for (int64_t first = 0; first < length; first += kStrip) {
    shape.back() = std::min(kStrip, length - first);
    to.view(shape, to.strides(), first * to_step)
        .copy_from(from.view(shape, from.strides(), first * from_step));
  }
}

}  // namespace tulle::topi::matrix
