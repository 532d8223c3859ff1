#include "tulle/topi/einsum.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tulle/base/error.h"
#include "tulle/runtime/tensor_view.h"
#include "tulle/te/formula.h"
#include "tulle/topi/graph/gradient.h"
#include "tulle/topi/graph/ops.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using Numbers = std::vector<double>;

template <typename Element = double>
NDArray array(const std::vector<Element>& elements, const runtime::Shape& shape = {}) {
  const runtime::Shape own =
      shape.empty() ? runtime::Shape{std::ptrdiff_t(elements.size())} : shape;
  NDArray result = NDArray::empty(own, runtime::data_type_of<Element>());
  std::copy(elements.begin(), elements.end(), result.data<Element>());
  return result;
}

Numbers elements(const NDArray& x) { return {x.data<double>(), x.data<double>() + x.size()}; }

/// It has 1 at (0, 0, 1), 2 at (0, 2, 1) and 3 at (1, 1, 0).
SparseTensor tensor(const TensorLayout& layout = {}) {
  return SparseTensor::from_coo(
      {{2, 3, 2}}, array<double>({3, 1, 2}),
      {array<int>({1, 0, 0}), array<int>({1, 0, 2}), array<int>({0, 1, 1})}, {}, layout);
}

TEST(Einsum, MultipliesATensorInAnyLayout) {
  const NDArray b = array<double>({1, 2, 3, 4, 5, 6}, {3, 2});
  const NDArray c = array<double>({1, 10, 100, 1000}, {2, 2});
  for (const TensorLayout& layout :
       {TensorLayout(), TensorLayout{{2, 0, 1}, {false, true, true}}}) {
    const DenseOrSparse result = einsum("ijk,jr,kr->ir", {tensor(layout), b, c});
    EXPECT_EQ(elements(std::get<NDArray>(result)), (Numbers{1100, 14000, 9, 120}));
  }
  const auto fibers =
      std::get<SparseTensor>(einsum("ijk,k->ji", {tensor(), array<double>({1, 10})}));
  EXPECT_EQ(elements(fibers.to_matrix().to_dense()), (Numbers{10, 0, 0, 3, 20, 0}));
  EXPECT_THROW(einsum("ijk,j->i", {tensor(), array<double>({1, 10})}), ValueError);
}

TEST(Einsum, TakesSemiringsAndMasks) {
  const SparseMatrix a = SparseMatrix::from_dense(array<double>({1, 5, 0, 2}, {2, 2}));
  const auto product = [&](const EinsumOptions& options, const std::optional<DenseOrSparse>& mask) {
    return elements(std::get<NDArray>(einsum("ij,jk->ik", {a, a}, options, mask)));
  };
  constexpr auto kDense = EinsumOptions::Output::kDense;
  EXPECT_EQ(product({Semiring("min_plus"), kDense}, {}), (Numbers{2, 6, HUGE_VAL, 4}));
  const Semiring gaps([](const Expr& x, const Axis& axis) { return sum(x, {axis}); },
                      [](const Expr& x, const Expr& y) { return x - 2 * y; });
  EXPECT_EQ(product({gaps, kDense}, {}), (Numbers{-1, -8, 0, -2}));
  const SparseMatrix corner = SparseMatrix::from_dense(array<double>({0, 1, 0, 0}, {2, 2}));
  EXPECT_EQ(product({{}, kDense}, corner), (Numbers{0, 15, 0, 0}));
  EXPECT_EQ(product({{}, kDense, true}, corner), (Numbers{1, 0, 0, 4}));
}

TEST(Einsum, IsDifferentiatedInAGraph) {
  graph::Builder builder;
  const graph::Value values = builder.input(array<double>({1, 2, 3}));
  const graph::Value x = builder.input(array<double>({1, 10}));
  const graph::Expression expression{"ijk,k->", {{tensor(), values}, {{}, x}}};
  const graph::Value total = graph::einsum(builder, expression).values.value();
  const std::vector<graph::Result> found = graph::run(graph::gradients(total, {values, x}));
  EXPECT_EQ(elements(std::get<NDArray>(found[0])), (Numbers{10, 10, 1}));
  EXPECT_EQ(elements(std::get<NDArray>(found[1])), (Numbers{3, 3}));
}

TEST(Formula, SurvivesAsTextAndRefusesDamage) {
  const Expr x = var("x", DataType::floating(32));
  const Expr value =
      select(x < 0.1, -math("exp", {x}), cast(x.type(), cast(DataType::signed_int(8), x) >> 1));
  EXPECT_EQ(concat(apply_formula(spell_formula(value, {x}), {x})), concat(value));
  for (const char* text : {"", "$0 $0", "$0 +", "$1", "$0 nothing/1", "$0 $0 <<", "complex=1"})
    EXPECT_THROW(apply_formula(text, {x}), Error) << text;
}

}  // namespace
}  // namespace tulle::topi
