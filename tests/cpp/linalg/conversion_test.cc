// A matrix in other formats, and the element-wise algebra that makes new patterns and values.
#include <algorithm>

#include "linalg/suite.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/conversions.h"

namespace tulle::linalg_test {
namespace {

using topi::SparseMatrix;

constexpr int64_t kMostDenseElements = int64_t{1} << 22;

/// The first rows, as many as are quick to make dense.
Example top_of(Example matrix) {
  matrix.rows = std::min(matrix.rows, kMostDenseElements / std::max<int64_t>(matrix.columns, 1));
  matrix.indptr.resize(matrix.rows + 1);
  matrix.indices.resize(matrix.indptr.back());
  matrix.values.resize(matrix.indptr.back());
  return matrix;
}

Rows rows_of(const Example& matrix) {
  Rows rows(matrix.rows);
  matrix.for_each([&](int64_t row, int64_t column, double value) { rows[row][column] = value; });
  return rows;
}

class Formats : public Suite {
 protected:
  using Suite::Suite;

  void for_all(void (Formats::*check)(const Example&) const) const {
    for (const Example& example : examples(type_)) (this->*check)(example);
  }

  void expect_matrix(const std::string& label, const SparseMatrix& actual,
                     const Example& exact) const {
    const Example found = example_of(actual);
    expect_same_pattern(found, exact);
    expect_exactly(label, found.values, exact.values);
  }

  void expect_arrays(const topi::CompressedArrays& actual, const Example& exact) const {
    EXPECT_EQ(indices_of(actual.indptr), exact.indptr) << exact.name;
    EXPECT_EQ(indices_of(actual.indices), exact.indices) << exact.name;
    expect_exactly(exact.name, values_of(actual.data), exact.values);
  }

 public:
  void csr(const Example& example) const {
    expect_arrays(topi::to_csr(on_target(example, type_)), example);
  }

  void csc(const Example& example) const {
    const topi::CompressedArrays arrays = topi::to_csc(on_target(example, type_));
    expect_arrays(arrays, transpose(example));
    expect_matrix("and back",
                  SparseMatrix::from_csc(example.rows, example.columns, arrays.data, arrays.indices,
                                         arrays.indptr),
                  example);
  }

  void coo(const Example& example) const {
    const auto [data, row, column] = topi::to_coo(on_target(example, type_));
    Indices rows;
    example.for_each([&](int64_t at, int64_t, double) { rows.push_back(at); });
    EXPECT_EQ(indices_of(row), rows) << example.name;
    EXPECT_EQ(indices_of(column), example.indices) << example.name;
    expect_exactly(example.name, values_of(data), example.values);
    expect_matrix("and back",
                  SparseMatrix::from_coo(example.rows, example.columns, data, row, column),
                  example);
  }

  void bsr(const Example& example) const {
    const int64_t height = example.rows % 2 == 0 ? 2 : 1;
    const int64_t width = example.columns % 3 == 0 ? 3 : 1;
    Rows blocks(example.rows / height);
    example.for_each([&](int64_t i, int64_t j, double) { blocks[i / height][j / width] = 0; });
    Example exact = compress(example.name, example.columns / width, blocks);
    Rows filled = rows_of(example);
    Values data;
    exact.for_each([&](int64_t row, int64_t column, double) {
      for (int64_t at = 0; at < height * width; ++at)
        data.push_back(filled[row * height + at / width][column * width + at % width]);
    });
    exact.values = data;
    const topi::CompressedArrays arrays = topi::to_bsr(on_target(example, type_), height, width);
    expect_arrays(arrays, exact);
    expect_matrix(
        "and back",
        topi::from_bsr(example.rows, example.columns, arrays.data, arrays.indices, arrays.indptr),
        compress(example.name, example.columns, filled));
  }

  void dense(const Example& whole) const {
    const Example example = top_of(whole);
    Values exact(example.rows * example.columns);
    Rows nonzero(example.rows);
    example.for_each([&](int64_t row, int64_t column, double value) {
      exact[row * example.columns + column] = value;
      if (value != 0) nonzero[row][column] = value;
    });
    const NDArray array = topi::to_dense(on_target(example, type_));
    expect_exactly(example.name, values_of(array), exact);
    expect_matrix("and back", SparseMatrix::from_dense(array),
                  compress(example.name, example.columns, nonzero));
  }

  void diagonal(const Example& example) const {
    Values exact(std::min(example.rows, example.columns));
    example.for_each([&](int64_t row, int64_t column, double value) {
      if (row == column) exact[row] = value;
    });
    expect_exactly(example.name, values_of(topi::diagonal(on_target(example, type_))), exact);
  }

  /// With the same matrix moved one column to the right, so that the patterns partly meet.
  void difference(const Example& example) const {
    Rows moved(example.rows);
    Rows both = rows_of(example);
    example.for_each([&](int64_t row, int64_t column, double value) {
      moved[row][(column + 1) % example.columns] = value;
      both[row].emplace((column + 1) % example.columns, 0);
    });
    const Example result = example_of(topi::subtract(
        on_target(example, type_), on_target(compress("", example.columns, moved), type_)));
    const Example joined = compress(example.name, example.columns, both);
    Sums exact;
    joined.for_each([&](int64_t row, int64_t column, Wide value) {
      exact.push_back(Sum().add(value - moved[row][column]));
    });
    expect_same_pattern(result, joined);
    expect_within_bounds(example.name, result.values, exact);
  }

  void scaling(const Example& example) const {
    const Values left = random_values(example.rows, type_, 1);
    const Values right = random_values(example.columns, type_, 2);
    Sums exact;
    example.for_each([&](int64_t row, int64_t column, Wide value) {
      exact.push_back(Sum().add(value * left[row]).scale(right[column]));
    });
    const Example result = example_of(
        topi::scale_columns(topi::scale_rows(on_target(example, type_), to_device(left, type_)),
                            to_device(right, type_)));
    expect_same_pattern(result, example);
    expect_within_bounds(example.name, result.values, exact);
  }
};

REAL_SUITE(Conversion, Formats);

TYPED_TEST(Conversion, Csr) { this->for_all(&Formats::csr); }
TYPED_TEST(Conversion, Csc) { this->for_all(&Formats::csc); }
TYPED_TEST(Conversion, Coo) { this->for_all(&Formats::coo); }
TYPED_TEST(Conversion, Bsr) { this->for_all(&Formats::bsr); }
TYPED_TEST(Conversion, Dense) { this->for_all(&Formats::dense); }
TYPED_TEST(Conversion, Diagonal) { this->for_all(&Formats::diagonal); }
TYPED_TEST(Conversion, Difference) { this->for_all(&Formats::difference); }
TYPED_TEST(Conversion, Scaling) { this->for_all(&Formats::scaling); }

}  // namespace
}  // namespace tulle::linalg_test
