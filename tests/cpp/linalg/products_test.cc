// Products of a sparse matrix with a vector (Blas2), and with a dense or sparse matrix (Blas3).
#include <cmath>

#include "linalg/suite.h"
#include "tulle/topi/spgemm.h"

namespace tulle::linalg_test {
namespace {

using topi::SparseMatrix;

enum class Form : uint8_t { kAsStored, kTransposed };

class Products : public Suite {
 protected:
  using Suite::Suite;

  /// alpha · A · x + beta · y, for `width` columns.
  void check_product(Form form, int64_t width, const std::string& schedule, double beta) const {
    for (const Example& example : examples(type_)) {
      const bool turns = form == Form::kTransposed;
      const SparseMatrix stored = on_target(example, type_);
      const SparseMatrix matrix = turns ? stored.transposed() : stored;
      const Values x = random_values(matrix.columns() * width, type_, 1);
      const Values y = beta == 0 ? Values(matrix.rows() * width, NAN)
                                 : random_values(matrix.rows() * width, type_, 2);

      Sums exact(y.size());
      example.for_each([&](int64_t row, int64_t column, Wide value) {
        if (turns) std::swap(row, column);
        for (int64_t j = 0; j < width; ++j)
          exact[row * width + j].add(value * x[column * width + j]);
      });
      for (size_t i = 0; i < y.size(); ++i) {
        exact[i].scale(alpha_);
        if (beta != 0) exact[i].add(Wide{beta} * y[i]);
      }

      const auto shape = [&](int64_t length) {
        return width == 1 ? runtime::Shape{length} : runtime::Shape{length, width};
      };
      const NDArray out = to_device(y, type_, shape(matrix.rows()));
      matrix.matmul(topi::Side::kLeft, to_device(x, type_, shape(matrix.columns())), out, alpha_,
                    beta, {options().extended, schedule});
      expect_within_bounds(example.name, out, exact,
                           options().extended ? Precision::kTwice : Precision::kWorking);
    }
  }

  /// Of a large product, evenly spaced rows stand for all.
  void expect_product(const Example& left, const Example& right, const SparseMatrix& result) const {
    constexpr int64_t kRowsToCheck = 1000;
    const Example product = example_of(result);
    ASSERT_EQ(product.rows, left.rows);
    ASSERT_EQ(product.columns, right.columns);
    Values actual;
    Sums exact;
    for (int64_t row = 0; row < left.rows; row += 1 + left.rows / kRowsToCheck) {
      std::map<int64_t, Sum> sums;
      for (int64_t i = left.indptr[row]; i < left.indptr[row + 1]; ++i) {
        for (int64_t j = right.indptr[left.indices[i]]; j < right.indptr[left.indices[i] + 1]; ++j)
          sums[right.indices[j]].add(Wide{left.values[i]} * right.values[j]);
      }
      int64_t at = product.indptr[row];
      ASSERT_EQ(product.indptr[row + 1] - at, static_cast<int64_t>(sums.size()))
          << left.name << ", row " << row;
      for (const auto& [column, sum] : sums) {
        ASSERT_EQ(product.indices[at], column) << left.name << ", row " << row;
        actual.push_back(product.values[at++]);
        exact.push_back(sum);
      }
    }
    expect_within_bounds(left.name, actual, exact);
  }

  void check_sparse_product() const {
    for (const Example& example : examples(type_)) {
      const SparseMatrix matrix = on_target(example, type_);
      expect_product(example, transpose(example), topi::multiply(matrix, matrix.transposed()));
    }
  }

  void check_numeric_phase() const {
    Example left = examples(type_)[0];
    const Example right = transpose(left);
    const SparseMatrix second = on_target(right, type_);
    const topi::SymbolicProduct symbolic(on_target(left, type_), second);
    left.values = random_values(static_cast<int64_t>(left.values.size()), type_, 3);
    expect_product(left, right, symbolic.multiply(on_target(left, type_), second));
  }
};

REAL_SUITE(Blas2, Products);

TYPED_TEST(Blas2, Spmv) { this->check_product(Form::kAsStored, 1, "", this->beta_); }
TYPED_TEST(Blas2, SpmvTransposed) { this->check_product(Form::kTransposed, 1, "", this->beta_); }
TYPED_TEST(Blas2, SpmvVector) { this->check_product(Form::kAsStored, 1, "vector", this->beta_); }
TYPED_TEST(Blas2, SpmvAdaptive) {
  this->check_product(Form::kAsStored, 1, "adaptive", this->beta_);
}
TYPED_TEST(Blas2, BetaZeroOverwritesNan) { this->check_product(Form::kAsStored, 1, "", 0); }

REAL_SUITE(Blas3, Products);

TYPED_TEST(Blas3, Spmm) { this->check_product(Form::kAsStored, 5, "", this->beta_); }
TYPED_TEST(Blas3, SpmmTransposed) { this->check_product(Form::kTransposed, 5, "", this->beta_); }
TYPED_TEST(Blas3, Spgemm) { this->check_sparse_product(); }
TYPED_TEST(Blas3, SpgemmWithNewValues) { this->check_numeric_phase(); }

}  // namespace
}  // namespace tulle::linalg_test
