#include "runtime/threads/thread_count.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "runtime/plans.h"

namespace tulle::runtime {
namespace {

/// Sets an environment variable for its own lifetime.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value, 1);
  }
  ~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

int count_with(const char* own, const char* openmp) {
  const Setting first("TULLE_NUM_THREADS", own);
  const Setting second("OMP_NUM_THREADS", openmp);
  return default_thread_count();
}

TEST(ThreadCount, ComesFromTheEnvironmentFirst) {
  EXPECT_EQ(count_with("37", "41"), 37);
  EXPECT_EQ(count_with("", "41,2"), 41);
  EXPECT_EQ(count_with("", "many"), count_with("", ""));
}

TEST(ThreadCount, RefusesAnInvalidSettingOfItsOwn) {
  for (const char* text : {"0", "-2", "2.5", "two", "1025"}) {
    EXPECT_ERROR(count_with(text, ""), ValueError, concat("but is '", text, "'"));
  }
}

class Quota : public ::testing::Test {
 protected:
  ~Quota() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  std::optional<int> quota() const { return cgroup_core_quota(root_ / "membership", root_); }

 private:
  std::filesystem::path root_ = concat(::testing::TempDir(), "tulle_cgroup_", getpid());
};

TEST_F(Quota, IsTheTightestAmongTheAncestors) {
  write("membership", "0::/a/b");
  write("a/b/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("cpu.max", "800000 100000");
  write("a/cpu.max", "350000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Quota, IsAtLeastOneCoreAlsoInVersionOne) {
  write("membership", "5:cpuset:/other\n4:cpu,cpuacct:/container");
  write("cpu/cpu.cfs_period_us", "100000");
  write("cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(quota(), std::nullopt);
  write("cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(quota(), 1);
}

}  // namespace
}  // namespace tulle::runtime
