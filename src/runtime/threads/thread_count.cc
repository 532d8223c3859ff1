#include "runtime/threads/thread_count.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<int> parse_count(const std::string& text) {
  std::istringstream stream(text);
  int count = 0;
  std::string rest;
  if (!(stream >> count) || stream >> rest || count < 1 || count > kMaxThreads) return {};
  return count;
}

int allowed_cores() {
  // The process's mask, not this thread's: a host may pin the thread that happens to call first.
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// "No limit" is spelt "max" in v2 and -1 in v1; neither reads as a positive number.
std::optional<int> quota_of(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  // Rounded down: threads that overdraw the quota are all frozen for the rest of the period.
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, kMaxThreads));
}

}  // namespace

std::optional<int> cgroup_core_quota(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  std::string id, controllers, path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Climbing also serves a container, which sees its own group at the root under another name.
    const std::string mount = is_v2 ? root : root + "/cpu";
    for (;; path.erase(path.rfind('/'))) {
      const std::optional<int> quota = quota_of(mount + path);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (path.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

bool has_room_for_threads(int count) {
  // A thread takes a stack, and an arena of 64 MiB from malloc.
  const size_t bytes = count * (size_t{80} << 20);
  void* const room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

int default_thread_count() {
  if (const std::string own = environment("TULLE_NUM_THREADS"); !own.empty()) {
    if (const std::optional<int> count = parse_count(own)) return *count;
    throw ValueError("TULLE_NUM_THREADS must be a whole number in 1..", kMaxThreads, ", but is '",
                     own, "'");
  }
  // OpenMP lists one count for each level of nesting. The variable is not ours to reject.
  const std::string openmp = environment("OMP_NUM_THREADS");
  if (const std::optional<int> count = parse_count(openmp.substr(0, openmp.find(',')))) {
    return *count;
  }
  const int quota = cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(kMaxThreads);
  return std::clamp(allowed_cores(), 1, quota);
}

}  // namespace tulle::runtime
