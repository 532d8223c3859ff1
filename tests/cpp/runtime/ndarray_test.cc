#include <random>
#include <set>

#include "runtime/arrays/overlap.h"
#include "runtime/plans.h"

namespace tulle::runtime {
namespace {

TEST(NDArrays, AreCompactAndAligned) {
  const NDArray array = NDArray::empty({2, 3, 4}, kFloat32);
  EXPECT_EQ(array.strides(), (Shape{12, 4, 1}));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(array.data()) % 64, 0U);
  EXPECT_EQ(NDArray::empty({}, kFloat32).size(), 1);
  EXPECT_EQ(NDArray::empty({int64_t{1} << 62, 8, 0}, kFloat32).size(), 0);
}

TEST(NDArrays, CountBeyond32Bits) {
  const NDArray one = NDArray::empty({1}, DataType::signed_int(8));
  EXPECT_EQ(one.view({50000, 50000}, {0, 0}).size(), 2'500'000'000);
}

TEST(NDArrays, RefuseWhatCannotBeAllocated) {
  EXPECT_ERROR(NDArray::empty({int64_t{1} << 50}, kFloat32), MemoryError,
               "cannot allocate 4503599627370496 bytes on cpu(0)");
  EXPECT_THROW(NDArray::empty({int64_t{1} << 62, 4}, kFloat32), MemoryError);
  EXPECT_THROW(NDArray::empty({-1}, kFloat32), ValueError);
  EXPECT_ERROR(NDArray::empty({1}, kFloat32, Device::parse("opencl")), ValueError,
               "opencl(0) is not available");
}

TEST(NDArrays, KeepViewsInsideTheirMemory) {
  const NDArray array = array_of({1, 2, 3, 4, 5, 6});
  EXPECT_EQ(values_of(array.view({3, 2}, {1, 3})), (std::vector<float>{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(values_of(array.view({2, 2}, {-3, 1}, 4)), (std::vector<float>{5, 6, 2, 3}));
  EXPECT_THROW(array.view({6}, {1}, 1), ValueError);
  EXPECT_THROW(array.view({2}, {-1}), ValueError);
  EXPECT_THROW(array.view({3}, {int64_t{1} << 62}), ValueError);
}

TEST(NDArrays, CopyBetweenViewsThatOverlap) {
  const NDArray array = array_of({1, 2, 3, 4});
  array.copy_from(array.view({4}, {-1}, 3));
  EXPECT_EQ(values_of(array), (std::vector<float>{4, 3, 2, 1}));
}

TEST(NDArrays, RefuseACopyThatDoesNotFit) {
  const NDArray array = array_of({1, 2});
  EXPECT_THROW(array.copy_from(array_of({1})), ValueError);
  EXPECT_THROW(array.copy_from(NDArray::empty({2}, kInt64)), TypeError);
  EXPECT_THROW(array.view({2}, {0}).copy_from(array), ValueError);
  EXPECT_THROW(NDArray::borrow(array.tensor(), {}, Access::kReadOnly).copy_from(array), ValueError);
}

TEST(NDArrays, ShareMemoryThroughDlpackUntilTheLastViewGoes) {
  const NDArray storage = array_of({1, 2});
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> observer = owner;
  DLManagedTensor* exported = NDArray::borrow(storage.tensor(), std::move(owner)).to_dlpack();
  std::optional<NDArray> view = NDArray::from_dlpack(exported).view({1}, {1}, 1);
  EXPECT_EQ(view->data(), storage.data<float>() + 1);
  EXPECT_FALSE(observer.expired());
  view.reset();
  EXPECT_TRUE(observer.expired());
}

TEST(NDArrays, ReleaseADlpackTensorThatTheyRefuse) {
  const NDArray storage = array_of({1, 2});
  bool released = false;
  DLManagedTensor complex{storage.tensor(), &released, [](DLManagedTensor* self) {
                            *static_cast<bool*>(self->manager_ctx) = true;
                          }};
  complex.dl_tensor.dtype = {kDLComplex, 32, 1};
  EXPECT_ERROR(NDArray::from_dlpack(&complex), TypeError, "complex32");
  EXPECT_TRUE(released);
}

TEST(Overlap, AgreesWithListingEveryElement) {
  const NDArray storage = NDArray::empty({256}, kFloat32);
  std::mt19937 random(0);
  const auto draw = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto random_view = [&](std::set<int64_t>& elements) {
    const Shape shape{draw(1, 4), draw(1, 4), draw(1, 3)};
    const Shape strides{draw(-12, 12), draw(-12, 12), draw(-12, 12)};
    const int64_t offset = draw(110, 140);
    for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i) {
      elements.insert(offset + i / shape[2] / shape[1] * strides[0] +
                      i / shape[2] % shape[1] * strides[1] + i % shape[2] * strides[2]);
    }
    return storage.view(shape, strides, offset);
  };
  for (int trial = 0; trial < 3000; ++trial) {
    std::set<int64_t> in_a, in_b;
    const NDArray a = random_view(in_a);
    const NDArray b = random_view(in_b);
    const bool shared =
        std::any_of(in_a.begin(), in_a.end(), [&](int64_t i) { return in_b.count(i); });
    ASSERT_EQ(may_overlap(a.tensor(), b.tensor()), shared) << trial;
    ASSERT_EQ(may_overlap_itself(a.tensor()), static_cast<int64_t>(in_a.size()) < a.size())
        << trial;
  }
}

}  // namespace
}  // namespace tulle::runtime
