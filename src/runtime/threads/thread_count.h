// How many threads to use when the program does not say.
#pragma once

#include <optional>
#include <string>

namespace tulle::runtime {

/// TULLE_NUM_THREADS, then OMP_NUM_THREADS, then the cores that affinity and quota allow.
int default_thread_count();

/// The tightest CPU quota on this process's control group and its ancestors, in whole cores, for
/// cgroup v1 and v2. `membership` is the path of /proc/self/cgroup, `root` of /sys/fs/cgroup.
std::optional<int> cgroup_core_quota(const std::string& membership, const std::string& root);

}  // namespace tulle::runtime
