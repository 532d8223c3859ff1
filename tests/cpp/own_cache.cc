// Keeps a test program away from the user's kernels and tuning records.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

/// Each test starts with an empty cache.
class OwnCache : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo&) override {
    folder_ = testing::TempDir() + "tulle-cache-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    setenv("TULLE_CACHE_DIR", folder_.c_str(), 1);
    unsetenv("TULLE_CACHE_SIZE");
  }

  void OnTestEnd(const testing::TestInfo&) override { std::filesystem::remove_all(folder_); }

  std::string folder_;
};

const bool kRegistered = (testing::UnitTest::GetInstance()->listeners().Append(new OwnCache), true);

}  // namespace
