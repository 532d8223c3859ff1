#include "runtime/threads/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/threads/processor.h"
#include "runtime/threads/share.h"

namespace tulle::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Long enough to bridge the Python code between two calls. Waking a sleeper takes tens of
// microseconds, as long as a whole kernel.
constexpr auto kSpinTime = 200us;

/// Spins until `ready()`, and returns false if `give_up(time spent)` comes first.
template <typename Ready, typename GiveUp>
bool spin_until(Ready ready, GiveUp give_up) {
  const auto spin_round = [&] {
    for (int i = 0; i < 64; ++i, pause_briefly()) {
      if (ready()) return true;
    }
    return false;
  };
  if (spin_round()) return true;  // The usual wait is over before a clock could be read.
  for (const auto start = Clock::now(); !give_up(Clock::now() - start);) {
    if (spin_round()) return true;
  }
  return false;
}

void await_finish(const Share& share) {
  spin_until([&] { return share.finished(); },
             [](Clock::duration waited) {
               // The worker may have lost its core, or be deep in one giant iteration.
               if (waited > 10 * kSpinTime) {
                 std::this_thread::sleep_for(50us);
               } else if (waited > kSpinTime) {
                 std::this_thread::yield();
               }
               return false;
             });
}

/// Leaves signals sent to the process to the host's threads, which expect them.
void block_signals() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, own);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace

struct ThreadPool::Member {
  Share share;
  std::atomic<bool> asleep{false};
  std::mutex mutex;
  std::condition_variable alarm;
  pthread_t thread{};
  int avoided_core = -1;

  /// The scheduler likes to wake a thread on its waker's core. There the worker would take turns
  /// with the caller for milliseconds while another core idles.
  void avoid(int core) {
    if (core == avoided_core || core < 0) return;
    avoided_core = core;
    cpu_set_t allowed;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return;
    CPU_CLR(core, &allowed);
    if (CPU_COUNT(&allowed) > 0) pthread_setaffinity_np(thread, sizeof allowed, &allowed);
  }

  void wake() {
    {
      const std::lock_guard lock(mutex);
      asleep = false;
    }
    alarm.notify_one();
  }
};

void ThreadPool::run(int64_t begin, int64_t end, RangeTask task, void* closure,
                     int threads) noexcept {
  const int core = sched_getcpu();
  if (core != caller_core_.load(std::memory_order_relaxed)) caller_core_ = core;
  if (threads > size_) threads = grow(threads);
  if (threads < 2) return task(closure, begin, end);

  const Share::Loop loop{++loop_count_, threads, task, closure, float_mode()};
  for (int k = threads; k-- > 0;) members_[k].load()->share.post_part(loop, k, begin, end);

  // Pairs with the fence in await_loop: a worker sees the loop, or is seen to be asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int k = 1; k < threads; ++k) {
    Member& worker = *members_[k];
    if (!worker.asleep.load(std::memory_order_relaxed)) continue;
    worker.avoid(core);
    worker.wake();
  }

  work(0, loop.number, threads);
  for (int k = 0; k < threads; ++k) await_finish(members_[k].load()->share);
}

int ThreadPool::grow(int threads) noexcept {
  try {
    for (; size_ < threads; ++size_) {
      if (members_[size_] == nullptr) members_[size_] = new Member;
      if (size_ == 0) continue;
      Member& worker = *members_[size_];
      std::thread thread(&ThreadPool::serve, this, size_);
      worker.thread = thread.native_handle();
      thread.detach();
      worker.avoid(caller_core_);
    }
  } catch (const std::exception&) {
    // Out of threads or memory: the loop is still correct on fewer.
  }
  return size_;
}

void ThreadPool::serve(int index) {
  pthread_setname_np(pthread_self(), "tulle-worker");
  block_signals();
  Member& self = *members_[index];
  for (;;) {
    const Share::State state = self.share.state();
    work(index, state.loop, state.threads);
    await_loop(self, state.loop);
  }
}

void ThreadPool::await_loop(Member& self, uint32_t last_loop) {
  const auto posted = [&] { return self.share.state().loop != last_loop; };
  // Spinning on the caller's core only delays it. Sleep, and the next wake-up moves this thread.
  const auto give_up = [&](Clock::duration waited) {
    return waited > kSpinTime || sched_getcpu() == caller_core_.load(std::memory_order_relaxed);
  };
  if (spin_until(posted, give_up)) return;

  std::unique_lock lock(self.mutex);
  self.asleep = true;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (posted()) self.asleep = false;
  self.alarm.wait(lock, [&] { return !self.asleep; });
}

void ThreadPool::work(int index, uint32_t loop, int threads) {
  members_[index].load()->share.drain(loop, Share::End::kFront);
  for (int k = 1; k < threads; ++k) {
    members_[(index + k) % threads].load()->share.drain(loop, Share::End::kBack);
  }
}

}  // namespace tulle::runtime
