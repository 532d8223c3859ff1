#include "tulle/topi/matrix.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <thread>

#include "ir/expect_error.h"
#include "tulle/driver/build.h"
#include "tulle/runtime/stats.h"
#include "tulle/runtime/tensor_view.h"

namespace tulle::topi {
namespace {

using runtime::Device;
using runtime::NDArray;
using Sizes = runtime::Shape;

constexpr DataType kFloat = DataType::floating(32);

template <typename Element>
NDArray array(const std::vector<Element>& elements, Sizes shape = {}) {
  if (shape.empty()) shape = {static_cast<int64_t>(elements.size())};
  NDArray result = NDArray::empty(shape, runtime::data_type_of<Element>());
  std::copy(elements.begin(), elements.end(), result.data<Element>());
  return result;
}

template <typename Element = float>
std::vector<Element> elements(const NDArray& any) {
  EXPECT_EQ(any.dtype(), runtime::data_type_of<Element>());
  const NDArray host = any.copy(Device::cpu());
  return {host.data<Element>(), host.data<Element>() + host.size()};
}

/// Small whole numbers, so that sums are exact in any order.
NDArray random_array(const Sizes& shape, double density = 1) {
  NDArray result = NDArray::empty(shape, kFloat);
  std::mt19937 random(result.size());
  std::generate_n(result.data<float>(), result.size(), [&] {
    return std::bernoulli_distribution(density)(random) ? static_cast<int>(random() % 9) - 4 : 0;
  });
  return result;
}

/// The product of the dense `a` with `x`, by plain loops.
std::vector<float> reference(const NDArray& a, Side side, const NDArray& x) {
  const bool left = side == Side::kLeft;
  const int axis = left ? std::max(x.rank() - 2, 0) : x.rank() - 1;
  const int64_t length = a.shape()[left ? 0 : 1];
  const int64_t depth = x.shape()[axis];
  int64_t before = 1;
  int64_t after = 1;
  for (int d = 0; d < x.rank(); ++d) (d < axis ? before : after) *= d == axis ? 1 : x.shape()[d];
  const std::vector<float> weights = elements(a);
  const std::vector<float> factors = elements(x);
  std::vector<float> sums(before * length * after);
  for (int64_t at = 0; at < before * length * after; ++at) {
    const int64_t i = at / after % length;
    for (int64_t k = 0; k < depth; ++k) {
      sums[at] += weights[left ? i * depth + k : k * length + i] *
                  factors[(at / after / length * depth + k) * after + at % after];
    }
  }
  return sums;
}

NDArray reversed_axes(const NDArray& x) {
  return x.view({x.shape().rbegin(), x.shape().rend()}, {x.strides().rbegin(), x.strides().rend()});
}

TEST(MatrixSources, SortsAndAddsDuplicates) {
  const NDArray data = array<float>({1, 2, 3, 4, 5});
  const NDArray inner = array<uint8_t>({2, 0, 2, 1, 0});
  const NDArray offsets = array<int64_t>({0, 3, 3, 5});
  for (const SparseMatrix& a :
       {SparseMatrix::from_csr({}, {}, data, inner, offsets),
        SparseMatrix::from_csc({}, {}, data, inner, offsets).transposed(),
        SparseMatrix::from_coo(3, 3, data.view({5}, {-1}, 4), array<int16_t>({2, 2, 0, 0, 0}),
                               inner.view({5}, {-1}, 4))}) {
    EXPECT_EQ(elements<int32_t>(a.pattern().indptr), (std::vector{0, 2, 2, 4}));
    EXPECT_EQ(elements<int32_t>(a.pattern().indices), (std::vector{0, 2, 0, 1}));
    EXPECT_EQ(elements(a.data()), (std::vector<float>{2, 4, 5, 4}));
    EXPECT_EQ(elements(a.transposed().data()), (std::vector<float>{2, 5, 4, 4}));
    EXPECT_EQ(elements(a.diagonal()), (std::vector<float>{2, 0, 0}));
  }
}

TEST(MatrixSources, NamesWhatIsMalformed) {
  const auto csr = [](const std::vector<int64_t>& indices, const std::vector<int>& indptr) {
    return SparseMatrix::from_csr(2, 3, {}, array(indices), array(indptr));
  };
  EXPECT_ERROR(csr({0, (int64_t{1} << 32) + 2}, {0, 1, 2}), ValueError, "indices[1] is 4294967298");
  EXPECT_ERROR(csr({-1}, {0, 1, 1}), ValueError, "indices[0] is -1, but the matrix has 3 columns");
  EXPECT_ERROR(csr({0, 1}, {0, 2, 1}), ValueError, "must not decrease");
  EXPECT_ERROR(csr({0, 1}, {0, 1, 3}), ValueError, "indptr[2] is 3");
  EXPECT_ERROR(csr({0, 1}, {0, 1, 1}), ValueError, "must be 2");
  EXPECT_ERROR(csr({0, 1}, {1, 1, 2}), ValueError, "indptr[0] is 1");
  EXPECT_ERROR(csr({0, 1}, {0, 2}), ValueError, "3 elements for 2 rows");
  const NDArray zeros = array<int>({0, 0});
  EXPECT_ERROR(SparseMatrix::from_coo(300, 1, {}, array<int8_t>({0, -1}), zeros), ValueError,
               "row[1] is -1");
  EXPECT_ERROR(SparseMatrix::from_coo(1, 1, array<int8_t>({100, 100}), zeros, zeros), ValueError,
               "200, which int8 cannot hold");
}

TEST(MatrixValues, RoundToNearestEven) {
  const SparseMatrix a = SparseMatrix::from_dense(
      array<double>({2049, 2051, 2049.000001, -0x1p-24, 0x1p-25, 65519, INFINITY}, {1, 7}));
  EXPECT_EQ(elements(a.astype(DataType::floating(16)).astype(kFloat).data()),
            (std::vector<float>{2048, 2052, 2050, -0x1p-24, 0, 65504, INFINITY}));
  EXPECT_EQ(elements(a.astype(DataType::bfloat16()).astype(kFloat).data()),
            (std::vector<float>{2048, 2048, 2048, -0x1p-24, 0x1p-25, 65536, INFINITY}));
  EXPECT_ERROR(a.astype(DataType::signed_int(16)), ValueError, "data[5] is 65519");
  EXPECT_ERROR(
      SparseMatrix::from_dense(array<double>({65520}, {1, 1})).astype(DataType::floating(16)),
      ValueError, "65520, which float16 cannot hold");
}

class MatrixProducts : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!is_built_with(make_target(GetParam()).kind) || !device().exists()) GTEST_SKIP();
  }

  static Device device() { return Device::parse(GetParam()); }
  static SparseMatrix matrix(const NDArray& dense) {
    return SparseMatrix::from_dense(dense).to(GetParam());
  }
};

TEST_P(MatrixProducts, MatchPlainLoopsOnBothSides) {
  for (const Sizes& shape : {Sizes{37, 21}, Sizes{0, 5}}) {
    const NDArray dense = random_array(shape, 0.3);
    const SparseMatrix a = matrix(dense);
    const int64_t m = shape[0];
    const int64_t k = shape[1];
    for (const Sizes& sizes : {Sizes{k}, {k, 0}, {k, 1}, {k, 5}, {2, 3, k, 5}, {5, k, 1}}) {
      const NDArray x = random_array(sizes);
      EXPECT_EQ(elements(a.matmul(Side::kLeft, x.copy(device()))),
                reference(dense, Side::kLeft, x));
    }
    for (const Sizes& sizes : {Sizes{m}, {5, m}, {5, 1, m}}) {
      const NDArray x = random_array(sizes);
      EXPECT_EQ(elements(a.matmul(Side::kRight, x.copy(device()))),
                reference(dense, Side::kRight, x));
    }
  }
}

TEST_P(MatrixProducts, BlendIntoOutputsWithAnyStrides) {
  const NDArray dense = random_array({37, 41}, 0.3);
  const NDArray b = random_array({41, 40}).copy(device());
  for (const NDArray& x : {b, b.view({41, 40}, {1, 41}), b.view({41, 40}, {-40, 0}, 1600)}) {
    const NDArray memory = random_array({74, 40}).copy(device());
    for (const NDArray& out :
         {memory.view({37, 40}, {40, 1}), reversed_axes(memory.view({40, 37}, {37, 1})),
          memory.view({37, 40}, {80, -1}, 39)}) {
      std::vector<float> expected = elements(out);
      const std::vector<float> sums = reference(dense, Side::kLeft, x);
      for (size_t i = 0; i < sums.size(); ++i) expected[i] = 2 * sums[i] - expected[i] / 2;
      matrix(dense).matmul(Side::kLeft, x, out, 2, -0.5);
      EXPECT_EQ(elements(out), expected);
    }
  }
}

TEST_P(MatrixProducts, CheckTheOutputAndIgnoreItWithoutBeta) {
  const SparseMatrix a = matrix(array<float>({2, 0, 0, 0}, {2, 2}));
  const NDArray x = array<float>({3, 4}).copy(device());
  const NDArray y = array<float>({NAN, NAN}).copy(device());
  a.matmul(Side::kLeft, x, y, 3, 0);
  EXPECT_EQ(elements(y), (std::vector<float>{18, 0}));
  EXPECT_ERROR(a.matmul(Side::kLeft, x, x.view({2}, {-1}, 1)), ValueError, "out overlaps");
  EXPECT_ERROR(a.matmul(Side::kLeft, x, y.view({2}, {0})), ValueError, "share memory");
  EXPECT_ERROR(a.matmul(Side::kLeft, x, y.view({1}, {1})), ValueError, "must have shape (2,)");
  EXPECT_ERROR(a.matmul(Side::kLeft, x, array<int>({0, 0}).copy(device())), TypeError, "int32");
}

TEST_P(MatrixProducts, SumInTheTypeOfTheResult) {
  const SparseMatrix bytes = matrix(array<int8_t>({100, 100}, {1, 2}));
  const NDArray ones = array<int8_t>({1, 1}).copy(device());
  EXPECT_EQ(elements<int32_t>(bytes.matmul(Side::kLeft, ones)), std::vector{200});
  const int64_t odd = (int64_t{1} << 53) + 1;
  const NDArray wide = array<int64_t>({1}).copy(device());
  bytes.matmul(Side::kLeft, ones, wide, odd, -1.0);
  EXPECT_EQ(elements<int64_t>(wide), std::vector{200 * odd - 1});
  EXPECT_ERROR(bytes.matmul(Side::kLeft, ones, wide, 0.5), TypeError, "must be whole");

  const NDArray precise = array<double>({0}).copy(device());
  matrix(array<float>({1, 0x1p-40}, {1, 2}))
      .matmul(Side::kLeft, array<float>({1, 1}).copy(device()), precise);
  EXPECT_EQ(elements<double>(precise), std::vector{1 + 0x1p-40});
}

TEST_P(MatrixProducts, TakeNewValuesInTheOrderOfEitherSide) {
  const SparseMatrix turned = matrix(array<float>({1, 2, 3, 0}, {2, 2})).transposed();
  const SparseMatrix b = turned.with_values(array<float>({10, 20, 30}));
  const NDArray x = array<float>({1, 2}).copy(device());
  EXPECT_EQ(elements(b.to_dense()), (std::vector<float>{10, 20, 30, 0}));
  EXPECT_EQ(elements(b.matmul(Side::kLeft, x)), (std::vector<float>{50, 30}));
  EXPECT_EQ(elements(b.matmul(Side::kRight, x)), (std::vector<float>{70, 20}));
  EXPECT_EQ(elements(turned.matmul(Side::kLeft, x)), (std::vector<float>{7, 2}));
}

TEST_P(MatrixProducts, CompileToAModuleForAnyWidth) {
  const NDArray dense = random_array({37, 21}, 0.3);
  const runtime::Module layer = matrix(dense).compile(SparseMatrix::Form::kLinear, kFloat);
  for (const int64_t n : {1, 19}) {
    const NDArray x = random_array({n, 21});
    const NDArray y = NDArray::empty({n, 37}, kFloat, device());
    layer(x.copy(device()), y);
    EXPECT_EQ(elements(y), reference(reversed_axes(dense), Side::kRight, x));
    EXPECT_ERROR(layer(random_array({n, 20}).copy(device()), y), ValueError, "length 21");
  }
}

TEST_P(MatrixProducts, ShareKernelsBetweenMatricesAndThreads) {
  const auto multiply = [](const SparseMatrix& a) {
    const NDArray x = random_array({a.columns()});
    EXPECT_EQ(elements(a.matmul(Side::kLeft, x.copy(device()))),
              reference(a.to_dense(), Side::kLeft, x));
  };
  multiply(matrix(random_array({30, 20}, 0.3)));
  const auto before = runtime::stats();
  const SparseMatrix other = matrix(random_array({33, 20}, 0.3));
  std::thread rival(multiply, other);
  multiply(other);
  rival.join();
  EXPECT_EQ(runtime::stats().at("kernels_compiled"), before.at("kernels_compiled"));
  EXPECT_EQ(runtime::stats().at("cache_hits"), before.at("cache_hits"));
}

TEST(MatrixEpilogue, RunsInPlaceOnlyIfNothingElseReadsTheInput) {
  if (!is_built_with(Target::Kind::kLlvm)) GTEST_SKIP();
  const Tensor x = placeholder({3});
  const Tensor previous = placeholder({3});
  const auto add_reversed = [&](const Tensor& source) {
    const Tensor reversed = compute({3}, [&](const auto& at) { return source(2 - at[0]); });
    const Tensor y = compute({3}, [&](const auto& at) { return reversed(at) + previous(at); });
    Schedule schedule({y.op()});
    schedule[reversed].compute_inline();
    return build(schedule, {x, previous, y}, make_target("llvm"));
  };
  const NDArray input = array<float>({10, 20, 30});
  const NDArray out = array<float>({1, 2, 3});
  add_reversed(x)(input, out, out);
  EXPECT_EQ(elements(out), (std::vector<float>{31, 22, 13}));
  EXPECT_ERROR(add_reversed(previous)(input, out, out), ValueError, "overlaps");
}

INSTANTIATE_TEST_SUITE_P(Targets, MatrixProducts,
                         ::testing::Values("llvm", "cuda", "cuda -libs=cusparse"));

}  // namespace
}  // namespace tulle::topi
