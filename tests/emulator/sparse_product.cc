#include "sparse_product.h"

#include <cuda.h>

#include <algorithm>
#include <map>

#include "memory.h"
#include "support.h"

namespace tulle::emulator {
namespace {

constexpr uint64_t kAlignment = 16;
// The real library gives up at a size that it does not document. This one is quick to reach.
constexpr int64_t kMostTerms = 1 << 16;

template <typename T>
T* array_at(uint64_t address, int64_t length) {
  require(address % kAlignment == 0, CUSPARSE_STATUS_INVALID_VALUE, pointer(address),
          " is not aligned to ", kAlignment, " bytes");
  return reinterpret_cast<T*>(bytes_at(address, length * sizeof(T)));
}

using Row = std::map<int32_t, Scalar>;

std::vector<Row> rows_of(const SparseMatrix& matrix) {
  const auto* offsets = array_at<int32_t>(matrix.offsets, matrix.rows + 1);
  const auto* coordinates = array_at<int32_t>(matrix.coordinates, matrix.entries);
  require(offsets[0] == 0 && offsets[matrix.rows] == matrix.entries &&
              std::is_sorted(offsets, offsets + matrix.rows + 1),
          CUDA_ERROR_ILLEGAL_ADDRESS, "cuSPARSE is given malformed offsets");
  std::vector<Row> rows(matrix.rows);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    int32_t last = -1;
    for (int64_t at = offsets[row]; at < offsets[row + 1]; last = coordinates[at++]) {
      require(last < coordinates[at] && coordinates[at] < matrix.columns,
              CUDA_ERROR_ILLEGAL_ADDRESS, "SpGEMM is given the coordinate ", coordinates[at],
              " after ", last, " for ", matrix.columns, " columns");
      rows[row][coordinates[at]] = visit_type(matrix.type, [&](auto zero) {
        return Scalar(array_at<decltype(zero)>(matrix.values, matrix.entries)[at]);
      });
    }
  }
  return rows;
}

}  // namespace

uint64_t SparseProduct::take(size_t step, Workspace workspace) {
  require(workspaces_.size() == step, CUSPARSE_STATUS_INVALID_VALUE, "a step is out of order");
  if (workspace.address != 0) {
    std::fill_n(array_at<char>(workspace.address, workspace.bytes), workspace.bytes, kPoison);
    workspaces_.push_back(workspace);
  }
  return workspace.bytes;
}

uint64_t SparseProduct::estimate(const SparseMatrix& a, const SparseMatrix& b, uint64_t workspace) {
  require(a.index_type == CUSPARSE_INDEX_32I && b.index_type == CUSPARSE_INDEX_32I,
          CUSPARSE_STATUS_NOT_SUPPORTED, "before CUDA 13, SpGEMM takes only 32-bit indices");
  require(a.entries > 0 && b.entries > 0, CUSPARSE_STATUS_NOT_SUPPORTED, "an operand is empty");
  return take(0, {workspace, static_cast<uint64_t>(16 + a.entries)});
}

uint64_t SparseProduct::compute(const SparseMatrix& a, const SparseMatrix& b, uint64_t workspace) {
  const std::vector<Row> left = rows_of(a), right = rows_of(b);
  int64_t terms = 0;
  offsets_ = {0};
  coordinates_.clear();
  values_.clear();
  for (const Row& row : left) {
    Row sums;
    for (const auto& [inner, factor] : row) {
      terms += static_cast<int64_t>(right[inner].size());
      require(terms <= kMostTerms, CUSPARSE_STATUS_INSUFFICIENT_RESOURCES);
      for (const auto& [column, value] : right[inner]) sums[column] += factor * value;
    }
    // Backwards, because no order is certain.
    for (auto sum = sums.rbegin(); sum != sums.rend(); ++sum) {
      coordinates_.push_back(sum->first);
      values_.push_back(sum->second);
    }
    offsets_.push_back(static_cast<int32_t>(entries()));
  }
  return take(1, {workspace, static_cast<uint64_t>(16 + terms)});
}

void SparseProduct::copy_to(const SparseMatrix& c) const {
  require(is_computed(), CUDA_ERROR_ILLEGAL_ADDRESS, "SpGEMM has not been computed");
  for (const Workspace& workspace : workspaces_) bytes_at(workspace.address, workspace.bytes);
  std::copy(offsets_.begin(), offsets_.end(), array_at<int32_t>(c.offsets, c.rows + 1));
  std::copy(coordinates_.begin(), coordinates_.end(), array_at<int32_t>(c.coordinates, entries()));
  visit_type(c.type, [&](auto zero) {
    using Value = decltype(zero);
    std::transform(values_.begin(), values_.end(), array_at<Value>(c.values, entries()),
                   narrowed<Value>);
  });
}

}  // namespace tulle::emulator
