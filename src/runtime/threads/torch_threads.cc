#include "runtime/threads/torch_threads.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "runtime/threads/processor.h"
#include "runtime/threads/share.h"
#include "tulle/base/process.h"

namespace tulle::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// GNU's entry points, which LLVM's and Intel's runtimes have too.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*max_threads)() = nullptr;
  int (*pause)(int kind) = nullptr;  ///< Since OpenMP 5.
};

enum class Search : uint8_t { kOpen, kFound, kGivenUp };

/// OpenMP spins until its whole team has arrived. Where other processes keep a member off its core,
/// every loop then loses a time slice, which Tulle's pool does not. So that takes over for a while.
class Stalls {
 public:
  bool is_avoided(Clock::time_point now) const { return now < avoided_until_; }

  void note(Clock::duration lost) {
    constexpr std::chrono::milliseconds kStall{1}, kLongestAbsence{500};
    constexpr int kTolerated = 2;
    constexpr int kAbsencePerLoss = 50;
    in_a_row_ = lost > kStall ? in_a_row_ + 1 : 0;
    if (in_a_row_ <= kTolerated) return;
    in_a_row_ = 0;
    avoided_until_ =
        Clock::now() + std::min<Clock::duration>(kAbsencePerLoss * lost, kLongestAbsence);
  }

 private:
  int in_a_row_ = 0;
  Clock::time_point avoided_until_;
};

// There is one caller at a time.
Stalls stalls;
Search search = Search::kOpen;
uint64_t libraries_seen = 0;
OpenMp openmp;
uint32_t loop_count = 0;
std::array<Share, kMaxThreads> shares;

/// Of the team that this thread has started, or 0.
thread_local int team_size = 0;

/// A child that inherits a team hangs in its first parallel region, PyTorch's included, and the
/// team may exist only because Tulle ran. So it ends here, and the parent starts another.
void end_team() {
  constexpr int kSoftPause = 1;
  if (team_size > 0 && openmp.pause != nullptr && openmp.pause(kSoftPause) == 0) team_size = 0;
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(end_team, nullptr, [] {
  search = Search::kGivenUp;
  team_size = 0;
});

/// Asks the kernel, since the fork may have come before this library was loaded.
bool is_child_of_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::FILE* file = std::fopen("/proc/self/stat", "re");
  if (file == nullptr) return false;
  std::array<char, 256> line{};
  const bool is_read = std::fgets(line.data(), line.size(), file) != nullptr;
  std::fclose(file);
  // The flags are the seventh field after the program's name, which is in parentheses.
  const char* field = is_read ? std::strrchr(line.data(), ')') : nullptr;
  for (int i = 0; i < 7 && field != nullptr; ++i) field = std::strchr(field + 1, ' ');
  return field != nullptr && (std::strtoul(field, nullptr, 10) & kForkedWithoutExec) != 0;
}

uint64_t libraries_loaded() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, size_t, void* result) {
        *static_cast<uint64_t*>(result) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

template <typename Function>
bool find(void* scope, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(scope, name));
  return function != nullptr;
}

Search look_for_openmp() {
  const char* setting = std::getenv("TULLE_SHARE_THREADS");
  if (setting != nullptr && std::strcmp(setting, "0") == 0) return Search::kGivenUp;
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return Search::kOpen;
  // As for PyTorch's own calls, a runtime in the global scope goes before the one that it links to.
  void* scope = dlsym(RTLD_DEFAULT, "GOMP_parallel") != nullptr ? RTLD_DEFAULT : torch;
  find(scope, "omp_pause_resource_all", openmp.pause);
  const bool is_complete = find(scope, "GOMP_parallel", openmp.parallel) &&
                           find(scope, "omp_get_thread_num", openmp.thread_number) &&
                           find(scope, "omp_get_max_threads", openmp.max_threads);
  return is_complete && !is_child_of_fork() ? Search::kFound : Search::kGivenUp;
}

/// PyTorch may be imported at any time, so each new library is a reason to look again.
bool has_openmp() {
  if (search == Search::kOpen) {
    const ProcessGuard guard;  // A child would inherit the loader's lock.
    const uint64_t loaded = libraries_loaded();
    if (loaded != libraries_seen) search = look_for_openmp();
    libraries_seen = loaded;
  }
  return search == Search::kFound;
}

/// Each member drains every share, so the loop is also covered by a team smaller than was asked.
void drain_shares(const Share::Loop& loop, int index) {
  const uint32_t own_mode = float_mode();
  shares[index].drain(loop.number, Share::End::kFront);
  for (int k = 1; k < loop.threads; ++k)
    shares[(index + k) % loop.threads].drain(loop.number, Share::End::kBack);
  if (float_mode() != own_mode) set_float_mode(own_mode);
}

struct Region {
  Share::Loop loop;
  /// How long the caller worked, if it then had no work of others to wait for.
  std::optional<Clock::duration> needed;
};

void work(void* data) {
  Region& region = *static_cast<Region*>(data);
  const Share::Loop loop = region.loop;
  const int index = openmp.thread_number();
  if (index >= loop.threads) return;
  if (index > 0) return drain_shares(loop, index);
  const Clock::time_point start = Clock::now();
  drain_shares(loop, 0);
  if (std::all_of(shares.begin(), shares.begin() + loop.threads,
                  [](const Share& share) { return share.finished(); })) {
    region.needed = Clock::now() - start;
  }
}

}  // namespace

bool run_on_torch_threads(int64_t begin, int64_t end, RangeTask task, void* closure,
                          int threads) noexcept {
  if (!has_openmp()) return false;
  // Always PyTorch's whole team: one of another size would stop threads or start them at each turn.
  const int team = openmp.max_threads();
  const Clock::time_point start = Clock::now();
  if (team < threads || stalls.is_avoided(start)) return false;
  // OpenMP ends the process if it cannot start a thread, where Tulle's pool makes do with fewer.
  if (team > team_size && !has_room_for_threads(team)) return false;
  Region region{{++loop_count, threads, task, closure, float_mode()}, {}};
  for (int k = 0; k < threads; ++k) shares[k].post_part(region.loop, k, begin, end);
  team_size = team;
  openmp.parallel(work, &region, team, 0);
  stalls.note(region.needed ? Clock::now() - start - *region.needed : Clock::duration::zero());
  return true;
}

}  // namespace tulle::runtime
