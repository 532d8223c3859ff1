// Operators on a sparse operand that is made of tensors, in each format.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ir/expect_error.h"
#include "tulle/base/error.h"
#include "tulle/driver/build.h"
#include "tulle/topi/aggregation.h"
#include "tulle/topi/matrix.h"
#include "tulle/topi/recurrent.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using At = const std::vector<Expr>&;

constexpr DataType kReal = DataType::floating(64);
constexpr int64_t kRows = 36, kColumns = 9, kWidth = 5;

NDArray random_array(const runtime::Shape& shape, double density = 1) {
  std::mt19937 random(shape[0]);
  NDArray array = NDArray::empty(shape, kReal);
  std::generate_n(array.data<double>(), array.size(), [&] {
    const double value = std::normal_distribution()(random);
    return std::bernoulli_distribution(density)(random) ? value : 0;
  });
  return array;
}

class Folds : public ::testing::TestWithParam<Layout> {
 protected:
  Folds() {
    std::fill_n(elements_.data<double>() + 2 * kColumns, kColumns, 0);
    const SparseMatrix matrix = SparseMatrix::from_dense(elements_);
    const Inspection inspection = inspect(matrix.pattern(), GetParam());
    laid_out_ = declare(inspection, kReal, kRows, kColumns);
    pass(laid_out_.values, arrange_values(inspection, matrix.data()));
    for (size_t i = 0; i < inspection.structure.size(); ++i)
      pass(laid_out_.structure[i], inspection.structure[i]);
  }

  const LaidOutMatrix& matrix() const { return laid_out_; }
  const NDArray& elements() const { return elements_; }

  Tensor input(const NDArray& array) {
    Tensor tensor = placeholder({array.shape().begin(), array.shape().end()}, kReal);
    pass(tensor, array);
    return tensor;
  }

  /// The elements of each output, whose lengths are constants.
  std::vector<std::vector<double>> run(const std::vector<Tensor>& outputs) {
    for (const Tensor& output : outputs) {
      runtime::Shape shape;
      for (const Expr& length : output.shape()) shape.push_back(constant_value(length).value_or(0));
      pass(output, NDArray::empty(shape, kReal));
    }
    const Target target = make_target("llvm");
    const std::vector<runtime::Value> values(arrays_.begin(), arrays_.end());
    build(default_schedule(outputs, target), arguments_, target)
        .entry()
        .call(values.data(), static_cast<int>(values.size()));
    std::vector<std::vector<double>> results;
    for (size_t i = arrays_.size() - outputs.size(); i < arrays_.size(); ++i)
      results.emplace_back(arrays_[i].data<double>(),
                           arrays_[i].data<double>() + arrays_[i].size());
    return results;
  }

  /// The greatest `term(row, column, j)` over each row's entries, or `if_empty`.
  template <typename Term>
  std::vector<double> maxima(double if_empty, const Term& term) const {
    std::vector<double> all;
    for (int64_t at = 0; at < kRows * kWidth; ++at) {
      std::vector<double> terms;
      for (int64_t column = 0; column < kColumns; ++column) {
        const double value = elements_.data<double>()[at / kWidth * kColumns + column];
        if (value != 0) terms.push_back(term(value, at / kWidth, column, at % kWidth));
      }
      all.push_back(terms.empty() ? if_empty : *std::max_element(terms.begin(), terms.end()));
    }
    return all;
  }

 private:
  void pass(const Tensor& tensor, const NDArray& array) {
    arguments_.emplace_back(tensor);
    arrays_.push_back(array);
  }

  NDArray elements_ = random_array({kRows, kColumns}, 0.4);
  LaidOutMatrix laid_out_;
  std::vector<Argument> arguments_;
  std::vector<NDArray> arrays_;
};

// All terms are negative, so one that came from padding would win.
TEST_P(Folds, AnyTermAndReducerSeeOnlyStoredEntries) {
  const NDArray x = random_array({kColumns, kWidth});
  const NDArray offsets = random_array({kRows, kWidth});
  const Tensor offset = input(offsets);
  Fold fold{input(x)};
  fold.term = [&](const Term& term) {
    return term.value + term.factor + offset(term.at) - cast(kReal, 100 * term.row + term.column) -
           50;
  };
  fold.reducer = extreme_reducer(Extreme::kMaximum);
  const std::vector<double> found = run({SparseOperand(matrix()).fold(fold)})[0];
  const std::vector<double> expected =
      maxima(-HUGE_VAL, [&](double value, int64_t row, int64_t column, int64_t j) {
        return value + x.data<double>()[column * kWidth + j] +
               offsets.data<double>()[row * kWidth + j] - static_cast<double>(100 * row + column) -
               50;
      });
  for (size_t i = 0; i < found.size(); ++i) EXPECT_DOUBLE_EQ(found[i], expected[i]) << i;
}

TEST_P(Folds, ExtremeProductOfABatch) {
  const NDArray x = random_array({2, kColumns, kWidth});
  std::vector<double> expected;
  for (const int64_t first : {int64_t{0}, kColumns * kWidth}) {
    for (const double each : maxima(0, [&](double value, int64_t, int64_t column, int64_t j) {
           return value * x.data<double>()[first + column * kWidth + j];
         })) {
      expected.push_back(each);
    }
  }
  EXPECT_EQ(run({extreme_product(Extreme::kMaximum, matrix(), input(x), kReal)})[0], expected);
}

TEST_P(Folds, LstmIsThatOfTheDenseWeight) {
  const Tensor x = input(random_array({3, 4, kColumns}));
  const Tensor dense = input(elements());
  std::vector<Tensor> outputs{lstm({x, dense, dense}).y, lstm({x, dense, matrix()}).y};
  if (GetParam().format == "csr") {
    const LstmResultGradients seeds{outputs[0]};
    outputs.push_back(lstm_backward({x, dense, dense}, seeds).x);
    const LstmGradients sparse = lstm_backward({x, matrix(), matrix()}, seeds);
    outputs.push_back(sparse.x);
  }
  const std::vector<std::vector<double>> results = run(outputs);
  for (size_t pair = 0; pair < results.size(); pair += 2) {
    for (size_t i = 0; i < results[pair].size(); ++i)
      EXPECT_NEAR(results[pair + 1][i], results[pair][i], 1e-12);
  }
}

TEST_P(Folds, EntriesByNumberNeedCsr) {
  const SparseOperand operand(matrix());
  if (GetParam().format != "csr") {
    EXPECT_ERROR(operand.coordinates(0), ValueError, "needs the format csr");
    return;
  }
  const Tensor rows = operand.coordinates(0);
  const auto total = [&](At at) {
    const SparseOperand turned = operand.transposed();
    return turned.fold_row(at[0],
                           [&](const Expr& p) { return cast(kReal, rows(turned.entry_at(p))); });
  };
  std::vector<double> expected(kColumns);
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t column = 0; column < kColumns; ++column) {
      if (elements().data<double>()[row * kColumns + column] != 0)
        expected[column] += static_cast<double>(row);
    }
  }
  EXPECT_EQ(run({compute({kColumns}, total)})[0], expected);
}

INSTANTIATE_TEST_SUITE_P(
    Each, Folds,
    ::testing::Values(Layout{"csr"}, Layout{"segments"}, Layout{"sorted"},
                      Layout{"bsr", {{"height", 5}, {"width", 2}}},
                      Layout{"binned", {{"short", 2}, {"medium", 4}}},
                      Layout{"panels", {{"height", 2}, {"panel", 4}}},
                      Layout{"spans", {{"window", 16}}},
                      Layout{"sliced", {{"lanes", 4}, {"window", 16}, {"diagonal", 3}}},
                      Layout{"filter", {{"width", 3}, {"groups", 2}}},
                      Layout{"filter", {{"height", 3}, {"groups", 2}, {"backward", 1}}}));

TEST(Choices, AnUnknownOneIsAnError) {
  const SparseMatrix matrix = SparseMatrix::from_dense(random_array({kRows, kColumns}, 0.4));
  const Target target = make_target("llvm");
  for (const char* format : {"csr", "panels", "sliced"}) {
    const LaidOutMatrix laid_out =
        declare(inspect(matrix.pattern(), {format}), kReal, kRows, kColumns);
    const Tensor y = product(laid_out, placeholder({kColumns, kWidth}, kReal), false, target);
    EXPECT_ERROR(default_schedule({y}, target, {{"vector", 2}}), ScheduleError,
                 "no schedule parameter vector");
  }
}

}  // namespace
}  // namespace tulle::topi
