#include "solvers/preconditioners.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/arrays.h"
#include "tulle/base/error.h"
#include "tulle/sparse/convert.h"
#include "tulle/topi/algebra.h"

namespace tulle::topi::solvers {
namespace {

constexpr DataType kWide = DataType::complex(128);

bool fits(Scalar value, DataType dtype) {
  return std::abs(value) <= (dtype.part().bits == 64 ? std::numeric_limits<double>::max()
                                                     : double{std::numeric_limits<float>::max()});
}

NDArray inverse_diagonal(const Workspace& space) {
  const NDArray entries = diagonal(space.system().diagonal_block);
  NDArray weights = space.vector();
  const NDArray fault = NDArray::empty({}, DataType::signed_int(64), space.device());
  space.kernels().reciprocal(entries.dtype())(weights, fault, entries);
  const int64_t row = *fault.copy(runtime::Device::cpu()).data<int64_t>();
  if (row >= space.rows()) return weights;
  const Scalar entry = sparse::convert_values(entries, kWide).data<Scalar>()[row];
  throw ValueError("the Jacobi preconditioner divides by the diagonal, but A[", row, ", ", row,
                   "] is ",
                   entry == 0.0        ? "zero"
                   : entry.imag() == 0 ? concat(entry.real())
                                       : concat(entry));
}

/// Gauss-Jordan elimination with row exchanges. A singular `block` gives values that are not
/// finite.
template <typename Number>
void invert_block(Number* block, Number* inverse, int64_t size) {
  for (int64_t i = 0; i < size * size; ++i) inverse[i] = i % (size + 1) == 0 ? 1 : 0;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t row = k + 1; row < size; ++row) {
      if (std::abs(block[row * size + k]) > std::abs(block[pivot * size + k])) pivot = row;
    }
    const Number divisor = block[pivot * size + k];
    for (Number* side : {block, inverse}) {
      for (int64_t j = 0; j < size; ++j) {
        std::swap(side[k * size + j], side[pivot * size + j]);
        side[k * size + j] /= divisor;
      }
    }
    for (int64_t row = 0; row < size; ++row) {
      const Number factor = block[row * size + k];
      if (row == k || factor == 0.0) continue;
      for (Number* side : {block, inverse}) {
        for (int64_t j = 0; j < size; ++j) side[row * size + j] -= factor * side[k * size + j];
      }
    }
  }
}

/// The square of `size` rows and columns from `first` on.
template <typename Number>
std::vector<Number> dense_block(const sparse::Pattern& pattern, const Number* values, int64_t first,
                                int64_t size) {
  std::vector<Number> block(size * size);
  pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t i = 0; i < size; ++i) {
      const auto* end = indices + indptr[first + i + 1];
      const auto* at = std::lower_bound(indices + indptr[first + i], end, first);
      for (; at != end && *at < first + size; ++at) {
        block[i * size + (*at - first)] = values[at - indices];
      }
    }
  });
  return block;
}

template <typename Number>
SparseMatrix inverse_blocks(const SparseMatrix& matrix, DataType dtype, int64_t block_size) {
  const int64_t rows = matrix.rows();
  const int64_t rest = rows % block_size;
  const int64_t entries = (rows - rest) * block_size + rest * rest;
  const NDArray values = converted(matrix.data(), runtime::data_type_of<Number>());
  const NDArray data = NDArray::empty({entries}, values.dtype());
  const NDArray indices = NDArray::empty({entries}, DataType::signed_int(64));
  const NDArray indptr = NDArray::empty({rows + 1}, DataType::signed_int(64));
  auto* offsets = indptr.data<int64_t>();
  offsets[0] = 0;
  for (int64_t first = 0; first < rows; first += block_size) {
    const int64_t size = std::min(block_size, rows - first);
    std::vector<Number> block = dense_block(matrix.pattern(), values.data<Number>(), first, size);
    Number* inverse = data.data<Number>() + offsets[first];
    invert_block(block.data(), inverse, size);
    if (!std::all_of(inverse, inverse + size * size, [&](Number v) { return fits(v, dtype); })) {
      throw ValueError("the block Jacobi preconditioner inverts the blocks along the diagonal, ",
                       "but that of rows ", first, " to ", first + size - 1,
                       " is singular or not finite");
    }
    for (int64_t row = first; row < first + size; ++row) {
      offsets[row + 1] = offsets[row] + size;
      for (int64_t j = 0; j < size; ++j) indices.data<int64_t>()[offsets[row] + j] = first + j;
    }
  }
  return SparseMatrix::from_csr(rows, rows, data, indices, indptr,
                                {dtype, matrix.target(), matrix.device().id, matrix.prepares()});
}

/// The map, for vectors of the workspace's type.
LinearMap started(const Inverse& inverse, const Workspace& space) {
  if (inverse.rows != space.rows() || inverse.device != space.device() ||
      inverse.dtype.is_complex() != space.dtype().is_complex()) {
    throw ValueError("M takes ", inverse.rows, " values of ", inverse.dtype, " on ",
                     inverse.device.name(), ", but the solve has ", space.rows(), " of ",
                     space.dtype(), " on ", space.device().name());
  }
  if (inverse.dtype == space.dtype()) return inverse.start();
  const auto vector = [&] { return NDArray::empty({inverse.rows}, inverse.dtype, inverse.device); };
  return [&to = space.kernels().cast(space.dtype(), inverse.dtype),
          &back = space.kernels().cast(inverse.dtype, space.dtype()), map = inverse.start(),
          source = vector(), image = vector()](const NDArray& in, const NDArray& out) {
    to(source, in);
    map(source, image);
    back(out, image);
  };
}

}  // namespace

void Preconditioning::apply(const Workspace& space, const NDArray& in, const NDArray& out) const {
  if (map) return map(in, out);
  if (weights) return space.weigh(out, in, *weights);
  if (in.data() != out.data()) space.scale(out, 1, in);
}

Preconditioning invert(const Workspace& space, const SolverOptions& options) {
  if (const auto* map = std::get_if<LinearMap>(&options.preconditioner)) return {{}, *map};
  if (const auto* inverse = std::get_if<Inverse>(&options.preconditioner))
    return {{}, started(*inverse, space)};
  const auto kind = std::get<Preconditioner>(options.preconditioner);
  if (kind == Preconditioner::kNone) return {};
  if (kind == Preconditioner::kJacobi) return {inverse_diagonal(space), {}};
  const auto blocks = space.dtype().is_complex() ? inverse_blocks<Scalar> : inverse_blocks<double>;
  return {{},
          multiplying(blocks(space.system().diagonal_block, space.dtype(), options.block_size))
              .start()};
}

}  // namespace tulle::topi::solvers
