#include "matrix/derived.h"

#include <numeric>

#include "matrix/contents.h"

namespace tulle::topi::matrix {
namespace {

using runtime::Device;
using runtime::NDArray;
using Name = ArrayRequest::Name;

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

std::vector<int64_t> listed(const NDArray& coordinates) {
  const NDArray wide = sparse::convert_values(coordinates, DataType::signed_int(64));
  return {wide.data<int64_t>(), wide.data<int64_t>() + wide.size()};
}

template <typename Real>
void scale(const NDArray& values, const NDArray& factors) {
  for (int64_t i = 0; i < values.size(); ++i) values.data<Real>()[i] *= factors.data<float>()[i];
}

}  // namespace

std::string ArrayRequest::key() const {
  if (name < Name::kFilterData) return {static_cast<char>(name)};
  const auto& [filters, columns, kernel, groups, backward] = form;
  return KernelKey(name, filters, columns, kernel[0], kernel[1], groups, backward, transposed)
      .bytes();
}

NDArray counted_entries(const SparseMatrix& matrix) {
  const NDArray numbers = NDArray::empty({matrix.entries()}, DataType::signed_int(64));
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.size(), int64_t{1});
  return matrix.entries() > INT32_MAX ? numbers
                                      : sparse::convert_values(numbers, DataType::signed_int(32));
}

const NDArray& Derived::of_pattern(const SparseMatrix& matrix, const ArrayRequest& request) {
  const StructurePair& both = matrix.contents_->structures();
  const Structure& own = both.side(matrix.transposed_);
  const auto turned = [&]() -> const auto& { return both.side(!matrix.transposed_).pattern(); };
  const auto kept = [&](const auto& make) -> const NDArray& {
    return own.derived.get(request.key(), [&] { return std::vector{make()}; })[0];
  };
  switch (request.name) {
    case Name::kIndices: return own.pattern().indices;
    case Name::kIndptr: return own.pattern().indptr;
    case Name::kColumnOffsets: return turned().indptr;
    case Name::kRows: return kept([&] { return rows_of_entries(own.pattern()); });
    case Name::kByColumns:
      return kept([&] { return both.turned(counted_entries(matrix), matrix.transposed_); });
    case Name::kRowScales: return kept([&] { return row_scales(own.pattern()); });
    case Name::kColumnScales: return kept([&] { return row_scales(turned()); });
    default: break;
  }
  const ArrayRequest first{Name::kFilterSources, request.form, request.transposed};
  const std::vector<NDArray>& filter = own.derived.get(first.key(), [&] {
    std::vector<int64_t> rows = listed(rows_of_entries(own.pattern()));
    std::vector<int64_t> columns = listed(own.pattern().indices);
    if (request.transposed) rows.swap(columns);
    const auto [sources, taps, starts] = arrange_filter(request.form, rows, columns);
    return std::vector{sources, taps, starts};
  });
  return filter.at(static_cast<size_t>(request.name) - static_cast<size_t>(first.name));
}

const NDArray& Derived::array(const SparseMatrix& matrix, const ArrayRequest& request,
                              Device device) {
  const Contents& contents = *matrix.contents_;
  if (request.name == Name::kData) return contents.data(matrix.transposed_, device);
  if (request.name != Name::kFilterData) {
    const NDArray& array = of_pattern(matrix, request);
    return device.is_cpu() ? array : contents.structure(matrix.transposed_).placed(array, device);
  }
  const KernelKey key(request.key(), matrix.transposed_, device.is_cpu());
  return contents.derived_arrays.get(key.bytes(), [&] {
    const ArrayRequest sources{Name::kFilterSources, request.form, request.transposed};
    return placed_on(device, sparse::gather(matrix.data(), of_pattern(matrix, sources)));
  });
}

const SparseMatrix& Derived::shrunk(const SparseMatrix& matrix, Shrinking shrinking) {
  const auto [by_columns, dtype] = shrinking;
  const KernelKey key(std::string("shrunk"), matrix.transposed_, by_columns, dtype);
  return matrix.contents_->derived_matrices.get(key.bytes(), [&] {
    const NDArray factors = sparse::gather(
        of_pattern(matrix, {shrinking.by_columns ? Name::kColumnScales : Name::kRowScales}),
        of_pattern(matrix, {shrinking.by_columns ? Name::kIndices : Name::kRows}));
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

}  // namespace tulle::topi::matrix
