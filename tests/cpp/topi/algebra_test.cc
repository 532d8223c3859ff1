#include "tulle/topi/algebra.h"

#include <gtest/gtest.h>

#include "tulle/base/error.h"
#include "tulle/driver/build.h"
#include "tulle/runtime/tensor_view.h"

namespace tulle::topi {
namespace {

using runtime::Device;
using runtime::NDArray;
using Doubles = std::vector<double>;

class Algebra : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const auto kind = device().is_cpu() ? Target::Kind::kLlvm : Target::Kind::kCuda;
    if (!is_built_with(kind) || !device().exists()) GTEST_SKIP() << "it cannot run here";
  }

  static Device device() { return Device::parse(GetParam()); }

  template <typename Element>
  static NDArray array(const std::vector<Element>& elements, const runtime::Shape& shape) {
    const NDArray host = NDArray::empty(shape, runtime::data_type_of<Element>());
    std::copy(elements.begin(), elements.end(), host.data<Element>());
    return host.copy(device());
  }

  static SparseMatrix example() {
    return SparseMatrix::from_dense(array<float>({0, 5, 0, 2, 0, 3}, {2, 3}));
  }

  static Doubles doubles(const NDArray& any) {
    EXPECT_EQ(any.dtype(), DataType::floating(64));
    const NDArray host = any.copy(Device::cpu());
    return {host.data<double>(), host.data<double>() + host.size()};
  }
};

TEST_P(Algebra, TakesADenseOperandOnEitherSide) {
  const SparseMatrix a = example();
  const NDArray x = array<double>({1, 2, 3, 4, 5, 6}, {2, 3});
  const NDArray turned = x.view({3, 2}, {1, 3});
  EXPECT_EQ(doubles(add(a, x)), (Doubles{1, 7, 3, 6, 5, 9}));
  EXPECT_EQ(doubles(subtract(x, a)), (Doubles{1, -3, 3, 2, 5, 3}));
  EXPECT_EQ(doubles(subtract(a.transposed(), turned)), (Doubles{-1, -2, 3, -5, -3, -3}));
  const SparseMatrix product = multiply_elements(a.transposed(), turned);
  EXPECT_TRUE(product.shares_pattern(a.transposed()));
  EXPECT_EQ(doubles(product.data()), (Doubles{8, 10, 18}));
}

TEST_P(Algebra, RefusesOtherShapes) {
  const SparseMatrix a = example();
  EXPECT_THROW(add(a, a.transposed()), ValueError);
  EXPECT_THROW(add(a, array<float>({1, 2, 3}, {1, 3})), ValueError);
  EXPECT_THROW(scale_rows(a, array<float>({1, 2, 3}, {3})), ValueError);
  EXPECT_THROW(combine("no such operator", a, a, Join::kUnion), ValueError);
}

TEST_P(Algebra, AdoptsCompactValuesAndCopiesOthers) {
  const SparseMatrix a = example();
  const NDArray values = array<double>({1, 2, 3, 4, 5, 6}, {6});
  EXPECT_EQ(a.adopting(values.view({3}, {1})).stored_arrays()[0].data(), values.data());
  EXPECT_NE(a.with_values(values.view({3}, {1})).stored_arrays()[0].data(), values.data());
  EXPECT_EQ(doubles(a.adopting(values.view({3}, {2})).transposed().data()), (Doubles{3, 1, 5}));
  EXPECT_THROW(a.adopting(values), ValueError);
}

INSTANTIATE_TEST_SUITE_P(, Algebra, testing::Values("llvm", "cuda"));

}  // namespace
}  // namespace tulle::topi
