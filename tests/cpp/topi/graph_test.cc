#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tulle/base/error.h"
#include "tulle/topi/graph/gradient.h"
#include "tulle/topi/graph/ops.h"
#include "tulle/topi/graph/run.h"
#include "tulle/topi/promotion.h"

namespace tulle::topi::graph {
namespace {

using runtime::NDArray;
using Numbers = std::vector<double>;

constexpr DataType kDouble = DataType::floating(64);

NDArray array(const runtime::Shape& shape, const Numbers& elements) {
  NDArray result = NDArray::empty(shape, kDouble);
  std::copy(elements.begin(), elements.end(), result.data<double>());
  return result;
}

/// 1, 2, 3 and so on.
NDArray counting(const runtime::Shape& shape) {
  NDArray result = NDArray::empty(shape, kDouble);
  std::iota(result.data<double>(), result.data<double>() + result.size(), 1.0);
  return result;
}

Numbers elements(const Result& result) {
  const auto* matrix = std::get_if<SparseMatrix>(&result);
  const NDArray dense = matrix != nullptr ? matrix->to_dense() : std::get<NDArray>(result);
  return {dense.data<double>(), dense.data<double>() + dense.size()};
}

SparseMatrix weight() { return SparseMatrix::from_dense(array({2, 3}, {0, 2, 0, 1, 0, 3})); }

TEST(Graph, RunsDenseAndSparseResultsTogether) {
  Builder builder;
  const Value w = builder.input(weight());
  const Value x = builder.input(array({3}, {1, 10, 100}));
  const Value other = builder.input(SparseMatrix::from_dense(array({2, 3}, {5, -2, 0, 0, 0, 1})));
  const std::vector<Result> results =
      run({relu(matmul(w, x) - 25), transpose(w) * 2, w + other, sum(w, std::vector{0})});
  EXPECT_EQ(elements(results[0]), (Numbers{0, 276}));
  EXPECT_EQ(elements(results[1]), (Numbers{0, 2, 4, 0, 0, 6}));
  EXPECT_EQ(std::get<SparseMatrix>(results[1]).entries(), 3);
  EXPECT_EQ(elements(results[2]), (Numbers{5, 0, 0, 1, 0, 4}));
  EXPECT_EQ(elements(results[3]), (Numbers{1, 2, 3}));
}

TEST(Graph, DifferentiatesTwice) {
  Builder builder;
  const Value w = builder.input(weight());
  const Value x = builder.input(array({3}, {1, 10, 100}));
  const Value unused = builder.input(array({1}, {7}));
  // With y = (20, 301), the gradient of y·y is 2·Wᵀy for x, and 2·y[i]·x[j] at the entries.
  const std::vector<Value> first = gradients(sum(power(matmul(w, x), 2)), {x, w, unused});
  const std::vector<Result> results =
      run({first[0], first[1], first[2], gradients(first[0], {x})[0]});
  EXPECT_EQ(elements(results[0]), (Numbers{602, 80, 1806}));
  EXPECT_EQ(elements(results[1]), (Numbers{400, 602, 60200}));
  EXPECT_EQ(elements(results[2]), (Numbers{0}));
  EXPECT_EQ(elements(results[3]), (Numbers{8, 8, 24}));
}

TEST(Graph, CompilesAGradientForAnyBatch) {
  Builder builder;
  const Value x = builder.input(counting({4, 3}));
  const Value w = builder.input(weight());
  const Value gradient = gradients(mean(matmul(x, transpose(w))), {w})[0];
  const runtime::Module module = compile({x}, {gradient}, {"step", "", {{x, 0}}});
  for (const int64_t rows : {1, 2, 8}) {
    const NDArray result = NDArray::empty({3}, kDouble);
    module(counting({rows, 3}), result);
    // Half the mean of each entry's column.
    const double first = (1 + 1.5 * static_cast<double>(rows - 1)) / 2;
    EXPECT_EQ(elements(result), (Numbers{first + 0.5, first, first + 1}));
  }
}

TEST(Graph, ALengthThatWasReadCannotStayFree) {
  Builder builder;
  const Value x = builder.input(counting({4, 3}));
  const Value doubled = x * 2;
  const Value y = doubled / doubled.length(0);
  EXPECT_THROW(compile({x}, {y}, {"f", "", {{x, 0}}}), ValueError);
  const NDArray result = NDArray::empty({4, 1}, kDouble);
  compile({x}, {y}, {"f", "", {{x, 1}}})(counting({4, 1}), result);
  EXPECT_EQ(elements(result), (Numbers{0.5, 1, 1.5, 2}));
}

TEST(Graph, FreeAxesThatAnOperatorTiesMustAgreeInEachCall) {
  Builder builder;
  const Value a = builder.input(counting({4}));
  const Value b = builder.input(counting({4}));
  EXPECT_THROW(compile({a, b}, {a + b}, {"f", "", {{a, 0}}}), ValueError);
  const runtime::Module module = compile({a, b}, {a + b}, {"f", "", {{a, 0, "m"}, {b, 0, "n"}}});
  const NDArray result = NDArray::empty({2}, kDouble);
  module(counting({2}), counting({2}), result);
  EXPECT_EQ(elements(result), (Numbers{2, 4}));
  EXPECT_THROW(module(counting({2}), counting({3}), result), ValueError);
}

TEST(Graph, MistakesThrow) {
  Builder builder;
  Builder other;
  const Value x = builder.input(counting({4, 3}));
  const Value w = builder.input(weight());
  EXPECT_THROW(matmul(w, x), ValueError);
  EXPECT_THROW(matmul(w, transpose(w)), TypeError);
  EXPECT_THROW(x + other.input(counting({3})), ValueError);
  EXPECT_THROW(apply("nothing", {x}), ValueError);
  EXPECT_THROW(apply("exp", {x, x}), TypeError);
  EXPECT_THROW(apply("exp", {x}, {{"axis", 0}}), TypeError);
  EXPECT_THROW(apply("cumsum", {x}), TypeError);
  EXPECT_THROW(values(x), TypeError);
  EXPECT_THROW(gradients(x > 0, {x}), TypeError);
  EXPECT_THROW(compile({x}, {w * 2}), TypeError);
  EXPECT_THROW(compile({x * 2}, {x}), ValueError);
  EXPECT_THROW(run({}), ValueError);
  const Value misfit = builder.input({Type::Kind::kMatrix, {2, 2}, kDouble, 3}, weight());
  EXPECT_THROW(compile({}, {sum(misfit)}), ValueError);
}

TEST(Promotion, HalvesOfTwoKindsMeetInFloat32) {
  EXPECT_EQ(promoted(DataType::floating(16), DataType::bfloat16()), DataType::floating(32));
  EXPECT_EQ(promoted(DataType::signed_int(8), DataType::bfloat16()), DataType::bfloat16());
  EXPECT_EQ(promoted(DataType::signed_int(32), DataType::bfloat16()), kDouble);
}

}  // namespace
}  // namespace tulle::topi::graph
