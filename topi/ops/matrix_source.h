// Where a SparseOperand gets its tensors.
#pragma once

#include "tulle/topi/operand.h"

namespace tulle::topi {

/// The arrays that follow from a matrix.
enum class MatrixArray : uint8_t {
  kData,
  kIndices,
  kIndptr,
  kRows,           ///< The row of each entry.
  kColumnOffsets,  ///< The offsets of CSC.
  kByColumns,      ///< Each of CSC's entries' number in CSR, counted from 1.
  kRowScales,      ///< The factors of SparseOperand::shrunk, in float32.
  kColumnScales,
};

/// A layout of the matrix as it is, or shrunk.
struct LayoutDemand {
  ProductRequest request;
  /// That of the dense operand, of which a graph's plan makes the request's.
  Shape dense_shape;
  std::optional<SparseOperand::Shrinking> shrinking;
};

class MatrixSource {
 public:
  MatrixSource(Shape shape, Expr entries, DataType dtype)
      : shape_(std::move(shape)), entries_(std::move(entries)), dtype_(dtype) {}
  MatrixSource(const MatrixSource&) = delete;
  MatrixSource& operator=(const MatrixSource&) = delete;
  virtual ~MatrixSource() = default;

  const Shape& shape() const { return shape_; }
  const Expr& entries() const { return entries_; }
  DataType dtype() const { return dtype_; }

  /// Whether `array` has anything to give.
  virtual bool has_arrays() const { return true; }
  /// The same tensor each time.
  virtual Tensor array(MatrixArray name) = 0;
  /// The layout of `rows`, which is an operand on this source. `target` is for a source that has
  /// none of its own. Absent as in SparseOperand::in_layout.
  virtual std::optional<PlannedMatrix> laid_out(const LayoutDemand& demand,
                                                const SparseOperand& rows,
                                                const Target& target) = 0;

 private:
  Shape shape_;
  Expr entries_;
  DataType dtype_;
};

/// One whose tensors are given.
std::shared_ptr<MatrixSource> source_of(const LaidOutMatrix& matrix);

inline LaidOutMatrix as_laid_out(const CompressedRows& matrix, const Expr& rows,
                                 const Expr& columns) {
  return {{"csr", {}},
          to_index(rows),
          to_index(columns),
          matrix.data(),
          {matrix.indices(), matrix.indptr()}};
}

/// The axis of the dense operand that a sparse product sums over.
inline int summed_axis(Side side, int rank) {
  return std::max(rank - (side == Side::kRight ? 1 : 2), 0);
}

}  // namespace tulle::topi
