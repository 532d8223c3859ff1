// SpMV and SpMM as plain loops, which insist on everything that Tulle promises to pass.
#pragma once

#include <cusparse.h>

#include <complex>
#include <cstdint>

namespace tulle::emulator {

/// It holds a value of any type.
using Scalar = std::complex<double>;

template <typename Value>
Value narrowed(Scalar value) {
  if constexpr (std::is_floating_point_v<Value>) {
    return static_cast<Value>(value.real());
  } else {
    return Value(value);
  }
}

/// Gives `visitor` a zero of the type.
template <typename Visitor>
auto visit_type(cudaDataType type, const Visitor& visitor) {
  if (type == CUDA_C_32F) return visitor(std::complex<float>());
  if (type == CUDA_C_64F) return visitor(Scalar());
  return type == CUDA_R_32F ? visitor(float{}) : visitor(double{});
}

struct SparseMatrix {
  int64_t rows, columns, entries;
  uint64_t offsets, coordinates, values;
  cusparseIndexType_t index_type;
  cudaDataType type;
};

/// A vector is a matrix of one column.
struct DenseMatrix {
  int64_t rows, columns;
  int64_t row_stride, column_stride;
  uint64_t values;
  cudaDataType type;
};

/// c = alpha · a · b + beta · c.
struct Product {
  SparseMatrix a;
  DenseMatrix b, c;
  cudaDataType type;
  Scalar alpha, beta;
  uint64_t workspace;
  /// Whether the matrix's descriptor has been preprocessed.
  bool is_preprocessed;

  /// Throws Refusal<cusparseStatus_t>.
  void check_shapes() const;
  /// It grows with every dimension, so a workspace kept from a smaller product is too small.
  uint64_t workspace_bytes() const;
  /// Throws Refusal<cusparseStatus_t> for a misaligned array, and Refusal<CUresult> for one that is
  /// not all in device memory.
  void check_addresses() const;
  /// Ties the workspace to the pattern and the width.
  void preprocess() const;
  uint64_t fingerprint() const;
  /// Throws Refusal<CUresult> for malformed indices, on which a GPU would fault or be wrong.
  void run() const;
};

}  // namespace tulle::emulator
