#include "tulle/runtime/reuse.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <thread>

#include "runtime/reuse/digest.h"
#include "runtime/reuse/reclaim.h"

namespace tulle::runtime {
namespace {

NDArray counting(int64_t size, int32_t first) {
  NDArray array = NDArray::empty({size}, DataType::signed_int(32));
  std::iota(array.data<int32_t>(), array.data<int32_t>() + size, first);
  return array;
}

#if defined(__x86_64__)
TEST(Fingerprint, EveryVectorWidthGivesTheSameDigest) {
  const NDArray array = counting(5000, 1);
  const char* data = array.data<const char>() + 1;
  for (const size_t bytes : {0, 17, 241, 1024, 19999}) {
    Fingerprint expected{};
    digest(data, bytes, expected.data());
    for (const auto wide : {__builtin_cpu_supports("avx2") ? digest_avx2 : digest,
                            __builtin_cpu_supports("avx512f") ? digest_avx512 : digest}) {
      Fingerprint found{};
      wide(data, bytes, found.data());
      EXPECT_EQ(found, expected) << bytes;
    }
  }
}
#endif

TEST(Fingerprint, ChunksMayEndInsideARow) {
  const NDArray array = counting(int64_t{701} * 503, 0);
  const NDArray view = array.view({503, 701}, {1, -503}, int64_t{700} * 503);
  EXPECT_EQ(fingerprint(view), fingerprint(view.copy()));
  EXPECT_NE(fingerprint(view), fingerprint(array));
}

TEST(ResultCache, KeepsAWholePrivateCopy) {
  ResultCache cache(1 << 22);
  const NDArray array = counting(300001, 7);
  const Fingerprint original = fingerprint(array);
  ASSERT_TRUE(cache.keep("key", {{array}, "note"}, 1));
  std::memset(array.data(), 0, 4);
  const ResultCache::Result found = cache.find("key").value_or(ResultCache::Result{});
  cache.close();
  EXPECT_EQ(fingerprint(found.arrays.at(0)), original);
  EXPECT_EQ(found.note, "note");
  EXPECT_FALSE(cache.keep("key", {{array}, ""}, 1));
  EXPECT_EQ(cache.bytes(), 0);
}

TEST(ResultCache, ThreadsKeepFindAndReclaimAtOnce) {
  constexpr int64_t kBudget = 4000;
  ResultCache cache(kBudget);
  const auto work = [&](int stride) {
    for (int i = 0; i < 2000; ++i) {
      const int number = i * stride % 7;
      if (const auto found = cache.find(std::to_string(number))) {
        EXPECT_EQ(*found->arrays.at(0).data<int32_t>(), number);
      } else {
        cache.keep(std::to_string(number), {{counting(100, number)}, ""}, 1);
      }
      if (i % 50 == 0) reclaim(Device::cpu(), 1);
      EXPECT_LE(cache.bytes(), kBudget);
    }
  };
  std::thread other(work, 2);
  work(3);
  other.join();
  EXPECT_TRUE(cache.evict_all());
  EXPECT_EQ(cache.bytes(), 0);
}

}  // namespace
}  // namespace tulle::runtime
