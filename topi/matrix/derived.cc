#include "matrix/derived.h"

#include "matrix/contents.h"

namespace tulle::topi::matrix {
namespace {

using runtime::Device;
using runtime::NDArray;
using Name = MatrixArray;

NDArray rows_of_entries(const sparse::Pattern& pattern) {
  NDArray rows = NDArray::empty({pattern.entries()}, pattern.indptr.dtype());
  pattern.visit([&](const auto* indptr, const auto*) {
    using Index = std::decay_t<decltype(*indptr)>;
    for (Index row = 0; row < pattern.rows; ++row)
      std::fill(rows.data<Index>() + indptr[row], rows.data<Index>() + indptr[row + 1], row);
  });
  return rows;
}

NDArray row_scales(const sparse::Pattern& pattern) {
  NDArray scales = NDArray::empty({pattern.rows}, DataType::floating(32));
  pattern.visit([&](const auto* indptr, const auto*) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      float scale = 1;
      for (int64_t rest = indptr[row + 1] - indptr[row] - 1; rest > 0; rest /= 2) scale /= 2;
      scales.data<float>()[row] = scale;
    }
  });
  return scales;
}

template <typename Real>
void scale(const NDArray& values, const NDArray& factors) {
  for (int64_t i = 0; i < values.size(); ++i) values.data<Real>()[i] *= factors.data<float>()[i];
}

}  // namespace

NDArray counted_entries(const SparseMatrix& matrix) {
  return counted(matrix.entries(), sparse::index_type(0, 0, matrix.entries()));
}

const NDArray& Derived::of_pattern(const SparseMatrix& matrix, MatrixArray name) {
  const StructurePair& both = matrix.contents_->structures();
  const Structure& own = both.side(matrix.transposed_);
  const auto turned = [&]() -> const auto& { return both.side(!matrix.transposed_).pattern(); };
  const auto kept = [&](const auto& make) -> const NDArray& { return own.derived.get(name, make); };
  switch (name) {
    case Name::kIndices: return own.pattern().indices;
    case Name::kIndptr: return own.pattern().indptr;
    case Name::kColumnOffsets: return turned().indptr;
    case Name::kRows: return kept([&] { return rows_of_entries(own.pattern()); });
    case Name::kByColumns:
      return kept([&] { return both.turned(counted_entries(matrix), matrix.transposed_); });
    case Name::kRowScales: return kept([&] { return row_scales(own.pattern()); });
    default: return kept([&] { return row_scales(turned()); });
  }
}

const NDArray& Derived::array(const SparseMatrix& matrix, MatrixArray name, Device device) {
  const Contents& contents = *matrix.contents_;
  if (name == Name::kData) return contents.data(matrix.transposed_, device);
  const NDArray& array = of_pattern(matrix, name);
  return device.is_cpu() ? array : contents.structure(matrix.transposed_).placed(array, device);
}

const SparseMatrix& Derived::shrunk(const SparseMatrix& matrix,
                                    SparseOperand::Shrinking shrinking) {
  const auto [by_columns, dtype] = shrinking;
  const KernelKey key(std::string("shrunk"), matrix.transposed_, by_columns, dtype);
  return matrix.contents_->derived_matrices.get(key.bytes(), [&] {
    const NDArray factors = sparse::gather(
        of_pattern(matrix, shrinking.by_columns ? Name::kColumnScales : Name::kRowScales),
        of_pattern(matrix, shrinking.by_columns ? Name::kIndices : Name::kRows));
    const NDArray values = sparse::convert_values(matrix.data(), shrinking.dtype);
    (shrinking.dtype.bits == 32 ? scale<float> : scale<double>)(values, factors);
    return matrix.adopting(values);
  });
}

const SparseMatrix& Derived::placed(const SparseMatrix& matrix, const std::string& target,
                                    Device device) {
  if (matrix.target() == target && matrix.device() == device) return matrix;
  const KernelKey key(std::string("placed"), matrix.transposed_, target, device.id);
  return matrix.contents_->derived_matrices.get(key.bytes(),
                                                [&] { return matrix.to(target, device.id); });
}

const std::any& Derived::with_pattern(const SparseMatrix& matrix, const std::string& key,
                                      const std::function<std::any()>& make) {
  return matrix.contents_->structure(matrix.transposed_).analyses.get(key, make);
}

}  // namespace tulle::topi::matrix
