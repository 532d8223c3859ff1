
#include <gtest/gtest.h>

#include <vector>

#include "kernels/launcher.h"
#include "structure/spgemm/phases.h"
#include "tulle/sparse/convert.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi {
namespace {

using runtime::Device;
using runtime::NDArray;

std::vector<int64_t> elements(const NDArray& array) {
  const NDArray wide = sparse::convert_values(array, kInt64);
  return {wide.data<int64_t>(), wide.data<int64_t>() + wide.size()};
}

// The first row is longer than a batch, and the last ones make batches without terms.
TEST(SparseProduct, GpuBatchesOfAnySizeGiveThePlainSums) {
  if (!is_built_with(Target::Kind::kCuda) || !Device::cuda().exists()) GTEST_SKIP();
  constexpr int64_t kSize = 12;
  const auto element = [](int64_t i, int64_t j) {
    return i == 0 || (i < 8 && (i * 5 + j) % 4 == 0) ? 1 + i + 2 * j : 0;
  };
  const NDArray dense = NDArray::empty({kSize, kSize}, kInt64);
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> columns;
  std::vector<int64_t> sums;
  for (int64_t i = 0; i < kSize; ++i) {
    for (int64_t j = 0; j < kSize; ++j) {
      dense.data<int64_t>()[i * kSize + j] = element(i, j);
      int64_t sum = 0;
      for (int64_t k = 0; k < kSize; ++k) sum += element(i, k) * element(k, j);
      if (sum == 0) continue;
      columns.push_back(j);
      sums.push_back(sum);
    }
    offsets.push_back(static_cast<int64_t>(sums.size()));
  }

  const SparseMatrix a = SparseMatrix::from_dense(dense).to("cuda");
  const auto [data, indices, indptr] = a.stored_arrays();
  Loops patterns = Loops().read("a_indptr", indptr).read("a_indices", indices);
  patterns.read("b_indptr", indptr).read("b_indices", indices);
  const spgemm::Factors factors{a.pattern(), a.pattern(), unchecked_target("cuda"), patterns};
  for (const int64_t batch : {1, 25, 1000}) {
    const auto phases = spgemm::gpu_phases(factors, a.device(), batch);
    NewPattern product("matmul", factors.target, a.device(), kSize, kSize);
    phases->count(product);
    product.allocate({kInt64});
    ASSERT_EQ(elements(product.pattern().indptr), offsets);
    phases->fill(product, Loops(patterns).read("a_values", data).read("b_values", data));
    EXPECT_EQ(elements(product.pattern().indices), columns);
    EXPECT_EQ(elements(product.values()), sums);
  }
}

}  // namespace
}  // namespace tulle::topi
