// A sparse matrix that picks the layout and the kernel for each of its products.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tulle/runtime/module.h"
#include "tulle/sparse/pattern.h"
#include "tulle/topi/request.h"

namespace tulle::topi {

namespace matrix {
class Contents;
class Derived;
}  // namespace matrix

struct MatrixOptions {
  /// Of the values. Absent: that of the source, or float32 if that has no values.
  std::optional<DataType> dtype;
  /// Absent: "llvm" or "cuda", after the device of the source.
  std::optional<std::string> target;
  /// Which GPU. Absent: that of the source, or else the first.
  std::optional<int> device_id;
  /// False keeps plain CSR, for a matrix that is used once.
  bool prepare = true;
  /// The values only count entries, so a product takes a floating operand's type, and has 64-bit
  /// integers for any other. Absent values imply it, unless `dtype` is given.
  bool is_pattern = false;
};

/// What SparseMatrix::explain finds.
struct Explanation {
  Layout layout;
  Choices choices;
  /// Why this layout, or that a tuning record chose it.
  std::string reason;
  /// The target's string.
  std::string target;
  /// Of the CSR form that the product runs on: that of A for A · B and for X · Aᵀ.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t entries = 0;
  sparse::RowStatistics statistics;
  /// The loop nest as scheduled.
  std::string ir;

  /// All of the above, for people.
  std::string text() const;
};

/// The memory that a matrix holds for one layout on its device, beside its CSR arrays.
struct LayoutMemory {
  Layout layout;
  int64_t bytes = 0;
};

/// A cheap shared handle to an immutable matrix, whose rows are sorted and have no duplicates. Any
/// number of threads may use it at once, and it survives a fork.
class SparseMatrix {
 public:
  // Each checks and copies its arrays, which have rank 1, any strides and any device. Indices have
  // any integer type. Entries come in any order, and duplicates add; without `data` each is 1. A
  // size that is absent is the least that fits. They throw TypeError or ValueError.

  static SparseMatrix from_csr(std::optional<int64_t> rows, std::optional<int64_t> columns,
                               const std::optional<runtime::NDArray>& data,
                               const runtime::NDArray& indices, const runtime::NDArray& indptr,
                               const MatrixOptions& options = {});
  static SparseMatrix from_csc(std::optional<int64_t> rows, std::optional<int64_t> columns,
                               const std::optional<runtime::NDArray>& data,
                               const runtime::NDArray& indices, const runtime::NDArray& indptr,
                               const MatrixOptions& options = {});
  static SparseMatrix from_coo(std::optional<int64_t> rows, std::optional<int64_t> columns,
                               const std::optional<runtime::NDArray>& data,
                               const runtime::NDArray& row, const runtime::NDArray& column,
                               const MatrixOptions& options = {});
  /// Stores the elements of an array of rank 2 that are not zero.
  static SparseMatrix from_dense(const runtime::NDArray& dense, const MatrixOptions& options = {});
  /// Takes over arrays that already are what Pattern promises, and a compact array of a value for
  /// each entry, without checking their contents. Each may be on the host or on device(), and
  /// nobody may write to it afterwards. The result has this matrix's target and device, and
  /// prepares if this does. It shares the inspections of this matrix if the pattern is its own, and
  /// of earlier results if it is a square one that keeps coming back.
  SparseMatrix with_entries(const sparse::Pattern& pattern, const runtime::NDArray& data,
                            bool is_pattern = false) const;

  int64_t rows() const;
  int64_t columns() const;
  int64_t entries() const;
  DataType dtype() const;
  /// As it was given.
  const std::string& target() const;
  runtime::Device device() const;
  bool prepares() const;
  bool is_pattern() const;

  /// The CSR arrays: on the host whatever the target, compact and read-only. Values that were
  /// given or computed on a GPU stay there, and are copied at the first call of data().
  const sparse::Pattern& pattern() const;
  const runtime::NDArray& data() const;
  /// The same on device(), where they are kept.
  sparse::Pattern placed_pattern() const;
  const runtime::NDArray& placed_data() const;
  /// Whether both have the very same pattern, as with_values leaves it.
  bool shares_pattern(const SparseMatrix& other) const;
  /// Whether the arrays that it was made from are its CSC arrays, so that those cost nothing.
  bool is_stored_by_columns() const;
  /// Those {data, indices, indptr}, read-only and on device(), where they are kept.
  std::array<runtime::NDArray, 3> stored_arrays() const;

  /// Copies nothing. The transposed CSR arrays are made once, if anything needs them.
  SparseMatrix transposed() const;
  /// A copy of other values in the order of data(), whose type the result takes. It shares the
  /// inspections. For values on a GPU it waits for the current stream.
  SparseMatrix with_values(const runtime::NDArray& data) const;
  /// As with_values, for an array that nobody writes to afterwards. If that is compact, and on the
  /// host or on device(), the result takes it over without a copy.
  SparseMatrix adopting(const runtime::NDArray& data) const;
  /// Throws ValueError for a value beyond the range of `dtype`. Integer types cut fractions off.
  SparseMatrix astype(DataType dtype) const;
  /// The same elements, without the entries that store a zero.
  SparseMatrix without_zeros() const;
  SparseMatrix to(const std::string& target, std::optional<int> device_id = {}) const;

  /// New arrays on the host.
  runtime::NDArray diagonal() const;
  runtime::NDArray to_dense() const;

  /// The type of a product with an operand of type `dense`. That of two boolean factors is bool.
  DataType result_type(DataType dense) const;
  /// Throws ValueError if the operand's shape does not fit.
  runtime::Shape result_shape(Side side, const DLTensor& dense) const;

  /// out = alpha · product + beta · out, rounded once; with beta 0, `out` is not read. Both arrays
  /// are on device(), have any strides, and do not overlap. The type of `out` is result_type, or a
  /// wider one, in which the sums are then made. If it is an integer type, so are alpha and beta.
  ///
  /// On a GPU the work is queued on the current stream. A warm call on compact arrays allocates
  /// nothing.
  void matmul(Side side, const runtime::Value& dense, const runtime::Value& out,
              const runtime::Value& alpha = 1, const runtime::Value& beta = 0,
              const ProductOptions& options = {}) const;
  /// The product as a new compact array.
  runtime::NDArray matmul(Side side, const runtime::Value& dense) const;

  /// How the product with `dense` runs. It reads no element, and needs no device. `result` is the
  /// type of the output, if that is not result_type.
  Explanation explain(Side side, const DLTensor& dense, std::optional<DataType> result = {},
                      const ProductOptions& options = {}) const;

  /// The forms of `compile`, for a matrix A of [rows, columns].
  enum class Form : uint8_t {
    kVector,  ///< y [rows] = A · x [columns]
    kMatrix,  ///< y [rows, n] = A · x [columns, n]
    kLinear,  ///< y [n, rows] = x [n, columns] · Aᵀ
  };

  /// A function `name(x, y)` for compact arrays, with the prepared matrix as its constants, which
  /// export_library can write. It takes any n, and is planned for n near `width`. The matrix's
  /// target need not be able to run here.
  runtime::Module compile(Form form, DataType dense, const std::string& name = "matmul",
                          int64_t width = 256) const;

  /// One for each layout that products have needed so far.
  std::vector<LayoutMemory> memory() const;

 private:
  friend class PreparedProduct;
  friend class matrix::Derived;

  SparseMatrix(std::shared_ptr<const matrix::Contents> contents, bool transposed)
      : contents_(std::move(contents)), transposed_(transposed) {}

  std::shared_ptr<const matrix::Contents> contents_;
  /// Whether this is the transpose of `contents_`.
  bool transposed_;
};

}  // namespace tulle::topi
