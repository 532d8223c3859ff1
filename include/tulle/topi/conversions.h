// A SparseMatrix in other formats, and back.
//
// Arrays are compact, lie on the matrix's device and are laid out as in SciPy, with sorted indices
// and no duplicates. Those that the matrix shares are read-only. On a GPU the kernels are queued on
// the current stream. SparseMatrix::from_csr, from_csc, from_coo and from_dense lead back.
#pragma once

#include "tulle/topi/matrix.h"

namespace tulle::topi {

/// CSR or CSC; or BSR, whose `data` is [blocks, height, width]. Both index arrays are int32 or both
/// are int64.
struct CompressedArrays {
  runtime::NDArray data;
  runtime::NDArray indices;
  runtime::NDArray indptr;
};

/// COO, row by row.
struct CoordinateArrays {
  runtime::NDArray data;
  runtime::NDArray row;
  runtime::NDArray column;
};

CompressedArrays to_csr(const SparseMatrix& matrix);
CompressedArrays to_csc(const SparseMatrix& matrix);
CoordinateArrays to_coo(const SparseMatrix& matrix);
/// The blocks that hold an entry, filled up with zeros. Throws ValueError unless they tile the
/// matrix.
CompressedArrays to_bsr(const SparseMatrix& matrix, int64_t height, int64_t width);
runtime::NDArray to_dense(const SparseMatrix& matrix);

/// As SparseMatrix::from_csr. Zeros inside a block become stored entries.
SparseMatrix from_bsr(int64_t rows, int64_t columns, const runtime::NDArray& data,
                      const runtime::NDArray& indices, const runtime::NDArray& indptr,
                      const MatrixOptions& options = {});

}  // namespace tulle::topi
