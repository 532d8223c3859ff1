// The matrices and vectors that the suites run on. Values of either type are held as doubles.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tulle/topi/matrix.h"

namespace tulle::linalg_test {

using Values = std::vector<double>;
using Indices = std::vector<int64_t>;
/// The entries of each row, by column.
using Rows = std::vector<std::map<int64_t, double>>;

/// Sorted CSR.
struct Example {
  std::string name;
  int64_t rows = 0;
  int64_t columns = 0;
  Indices indptr{0};
  Indices indices;
  Values values;

  /// Calls `visit(row, column, value)` for each entry, row by row.
  template <typename Visitor>
  void for_each(const Visitor& visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t at = indptr[row]; at < indptr[row + 1]; ++at)
        visit(row, indices[at], values[at]);
    }
  }
};

Example compress(const std::string& name, int64_t columns, const Rows& rows);
Example transpose(const Example& matrix);

/// Diagonally dominant. A symmetric one is positive definite.
Example banded(int64_t size, bool is_symmetric, DataType type);
/// The matrix of --path, or else seeded ones of every awkward kind. `type` holds their values.
const std::vector<Example>& examples(DataType type);

double rounded(double value, DataType type);
/// Of both signs and several magnitudes, and never zero.
Values random_values(int64_t count, DataType type, uint64_t seed);

/// That of --target.
runtime::Device device();
topi::SparseMatrix on_target(const Example& matrix, DataType type);
/// A vector, unless `shape` is given.
runtime::NDArray to_device(const Values& values, DataType type);
runtime::NDArray to_device(const Values& values, DataType type, const runtime::Shape& shape);

Values values_of(const runtime::NDArray& array);
Indices indices_of(const runtime::NDArray& array);
Example example_of(const topi::SparseMatrix& matrix);

}  // namespace tulle::linalg_test
