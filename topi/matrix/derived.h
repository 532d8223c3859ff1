// What graphs read of a SparseMatrix. Each is made once, and kept with its pattern or its values.
#pragma once

#include "tulle/topi/matrix.h"
#include "tulle/topi/sparse_convolution.h"

namespace tulle::topi::matrix {

/// An array that follows from a matrix.
struct ArrayRequest {
  enum class Name : uint8_t {
    kData,
    kIndices,
    kIndptr,
    kRows,           ///< The row of each entry.
    kColumnOffsets,  ///< The offsets of CSC.
    kByColumns,      ///< Each of CSC's entries' number in CSR, counted from 1.
    kRowScales,      ///< The factors of Shrinking, in float32.
    kColumnScales,
    // The values, and the arrays of a FilterArrangement.
    kFilterData,
    kFilterSources,
    kFilterTaps,
    kFilterStarts,
  };

  Name name;
  /// For a filter, which may be the matrix's transpose.
  FilterForm form = {};
  bool transposed = false;

  std::string key() const;
};

/// Divides each row, or each column, by the least power of two that is at least its length. That
/// rounds nothing, and the sum of a row's terms is then no larger than the largest.
struct Shrinking {
  bool by_columns;
  /// float32 or float64.
  DataType dtype;
};

/// All that it returns lives as long as the matrix.
class Derived {
 public:
  /// `device` is the host, or that of the matrix.
  static const runtime::NDArray& array(const SparseMatrix& matrix, const ArrayRequest& request,
                                       runtime::Device device);
  static const SparseMatrix& shrunk(const SparseMatrix& matrix, Shrinking shrinking);
  /// The same matrix for a target and its device.
  static const SparseMatrix& placed(const SparseMatrix& matrix, const std::string& target,
                                    runtime::Device device);

 private:
  static const runtime::NDArray& of_pattern(const SparseMatrix& matrix,
                                            const ArrayRequest& request);
};

/// 1, 2, 3 and so on, one for each entry, in the type of the matrix's offsets.
runtime::NDArray counted_entries(const SparseMatrix& matrix);

}  // namespace tulle::topi::matrix
