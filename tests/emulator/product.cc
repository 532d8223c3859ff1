#include "product.h"

#include <cuda.h>

#include <cstring>
#include <set>
#include <string_view>

#include "memory.h"
#include "support.h"

namespace tulle::emulator {
namespace {

// cuSPARSE 13.0 is known to go wrong past these.
constexpr uint64_t kAlignment = 16;
constexpr int64_t kMaxDenseColumns = 65535;

template <typename T>
T* array_at(uint64_t address, int64_t length) {
  return reinterpret_cast<T*>(bytes_at(address, length * sizeof(T)));
}

int64_t span(const DenseMatrix& matrix) {
  return (matrix.rows - 1) * matrix.row_stride + (matrix.columns - 1) * matrix.column_stride + 1;
}

template <typename Index, typename Value>
void multiply(const Product& product) {
  const SparseMatrix& a = product.a;
  const DenseMatrix &b = product.b, &c = product.c;
  const auto* offsets = array_at<Index>(a.offsets, a.rows + 1);
  const auto* coordinates = array_at<Index>(a.coordinates, a.entries);
  const auto* values = array_at<Value>(a.values, a.entries);
  const auto* input = array_at<Value>(b.values, span(b));
  auto* output = array_at<Value>(c.values, span(c));

  require(offsets[0] == 0 && offsets[a.rows] == a.entries, CUDA_ERROR_ILLEGAL_ADDRESS,
          "cuSPARSE is given offsets from ", offsets[0], " to ", offsets[a.rows], " for ",
          a.entries, " entries");
  for (int64_t row = 0; row < a.rows; ++row) {
    require(offsets[row] <= offsets[row + 1], CUDA_ERROR_ILLEGAL_ADDRESS,
            "cuSPARSE is given offsets that fall after row ", row);
  }
  for (int64_t position = 0; position < a.entries; ++position) {
    require(coordinates[position] >= 0 && coordinates[position] < a.columns,
            CUDA_ERROR_ILLEGAL_ADDRESS, "cuSPARSE is given the coordinate ", coordinates[position],
            " for ", a.columns, " columns");
  }

  for (int64_t row = 0; row < a.rows; ++row) {
    const std::set<Index> distinct(coordinates + offsets[row], coordinates + offsets[row + 1]);
    require(static_cast<Index>(distinct.size()) == offsets[row + 1] - offsets[row],
            CUDA_ERROR_LAUNCH_FAILED, "cuSPARSE is given a coordinate twice in row ", row);
    for (int64_t column = 0; column < c.columns; ++column) {
      // Backwards, because cuSPARSE does not add in the order that generated kernels do.
      Value sum = 0;
      for (int64_t position = offsets[row + 1] - 1; position >= offsets[row]; --position) {
        sum += values[position] *
               input[coordinates[position] * b.row_stride + column * b.column_stride];
      }
      Value& result = output[row * c.row_stride + column * c.column_stride];
      // Nothing promises that a beta of 0 hides a NaN.
      result = narrowed<Value>(product.alpha) * sum + narrowed<Value>(product.beta) * result;
    }
  }
}

}  // namespace

void Product::check_shapes() const {
  require(
      a.type == type && b.type == type && c.type == type &&
          (type == CUDA_R_32F || type == CUDA_R_64F || type == CUDA_C_32F || type == CUDA_C_64F),
      CUSPARSE_STATUS_NOT_SUPPORTED,
      "only one type of single or double precision throughout is emulated");
  require(a.rows == c.rows && a.columns == b.rows && b.columns == c.columns,
          CUSPARSE_STATUS_INVALID_VALUE, "cannot multiply ", a.rows, " × ", a.columns, " by ",
          b.rows, " × ", b.columns, " into ", c.rows, " × ", c.columns);
  require(a.rows > 0 && a.columns > 0 && a.entries > 0 && c.columns > 0,
          CUSPARSE_STATUS_NOT_SUPPORTED, "an operand is empty");
  require(c.columns <= kMaxDenseColumns, CUSPARSE_STATUS_NOT_SUPPORTED, c.columns,
          " dense columns are more than ", kMaxDenseColumns);
}

uint64_t Product::workspace_bytes() const { return 16 + (a.rows + a.entries + c.columns) / 4; }

void Product::check_addresses() const {
  for (const uint64_t address :
       {a.offsets, a.coordinates, a.values, b.values, c.values, workspace}) {
    require(address % kAlignment == 0, CUSPARSE_STATUS_INVALID_VALUE, pointer(address),
            " is not aligned to ", kAlignment, " bytes");
    bytes_at(address, 1);
  }
  bytes_at(workspace, workspace_bytes());
}

uint64_t Product::fingerprint() const {
  const uint64_t unit = a.index_type == CUSPARSE_INDEX_32I ? 4 : 8;
  const auto hash = [&](uint64_t address, uint64_t count) {
    return std::hash<std::string_view>()({bytes_at(address, count * unit), count * unit});
  };
  return hash(a.offsets, a.rows + 1) * 31 + hash(a.coordinates, a.entries) + c.columns;
}

void Product::preprocess() const { *array_at<uint64_t>(workspace, 1) = fingerprint(); }

void Product::run() const {
  if (is_preprocessed) {
    require(*array_at<uint64_t>(workspace, 1) == fingerprint(), CUDA_ERROR_LAUNCH_FAILED,
            "cuSPARSE's workspace, the pattern or the width has changed since preprocessing");
  } else {
    std::memset(bytes_at(workspace, workspace_bytes()), kPoison, workspace_bytes());
  }
  visit_type(type, [&](auto zero) {
    using Value = decltype(zero);
    a.index_type == CUSPARSE_INDEX_32I ? multiply<int32_t, Value>(*this)
                                       : multiply<int64_t, Value>(*this);
  });
}

}  // namespace tulle::emulator
