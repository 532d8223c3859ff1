#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <limits>
#include <set>
#include <thread>

#include "runtime/plans.h"
#include "runtime/threads/processor.h"
#include "runtime/threads/share.h"

namespace tulle::runtime {
namespace {

class Threads : public OnFourThreads {
 protected:
  // A loop that waits for a thread that never comes ends the suite, instead of hanging it.
  Threads() { alarm(kWatchdogSeconds); }
  ~Threads() override { alarm(0); }

  /// Calls `body(k)` on thread k. No iteration ends before all have begun, so none is stolen.
  template <typename Body>
  static void on_each_thread(Body body) {
    std::atomic<int> arrived{0};
    parallel_for(0, kThreads, [&](int64_t k, int64_t) {
      body(k);
      ++arrived;
      while (arrived < kThreads) std::this_thread::yield();
    });
  }

  static std::vector<std::thread::id> thread_ids() {
    std::vector<std::thread::id> ids(kThreads);
    on_each_thread([&](int64_t k) { ids[k] = std::this_thread::get_id(); });
    return ids;
  }

  static bool visits_each_once(int64_t begin, int length, int threads = kThreads) {
    std::vector<int> visits(length);
    const auto visit = [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) ++visits[i - begin];
    };
    parallel_for(begin, begin + length, visit, threads);
    return visits == std::vector<int>(length, 1);
  }

  /// The exit status of a child process that returns whether `check()` holds.
  template <typename Check>
  static int status_in_child(Check check) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(kWatchdogSeconds);
      _exit(check() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

 private:
  static constexpr unsigned kWatchdogSeconds = 300;
};

TEST_F(Threads, VisitEachIterationOnce) {
  for (int length = 0; length < 300; ++length) {
    for (const int64_t begin : {int64_t{-5}, std::numeric_limits<int64_t>::max() - length}) {
      ASSERT_TRUE(visits_each_once(begin, length, 1 + length % kThreads)) << length;
    }
  }
}

TEST_F(Threads, CoverTheWidestRange) {
  std::atomic<uint64_t> covered{0};
  parallel_for(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max(),
               [&](int64_t begin, int64_t end) {
                 covered += static_cast<uint64_t>(end) - static_cast<uint64_t>(begin);
               });
  EXPECT_EQ(covered, std::numeric_limits<uint64_t>::max());
}

TEST_F(Threads, KeepTheirIterationsFromLoopToLoop) {
  const std::vector<std::thread::id> ids = thread_ids();
  EXPECT_EQ(ids[0], std::this_thread::get_id());
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), size_t{kThreads});
  for (int loop = 0; loop < 20; ++loop) {
    // Every other loop finds the workers asleep.
    if (loop % 2 == 1) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    EXPECT_EQ(thread_ids(), ids);
  }
}

TEST_F(Threads, TakeOverFromOneThatIsStuck) {
  constexpr int64_t kLength = 1024;
  std::atomic<int64_t> done{0};
  parallel_for(0, kLength, [&](int64_t begin, int64_t end) {
    done += end - begin;
    while (begin == 0 && done < kLength) std::this_thread::yield();
  });
  EXPECT_EQ(done, kLength);
}

TEST_F(Threads, RunANestedLoopInOnePiece) {
  std::atomic<int> pieces{0};
  on_each_thread([&](int64_t) { parallel_for(0, 100, [&](int64_t, int64_t) { ++pieces; }); });
  EXPECT_EQ(pieces, kThreads);
}

TEST_F(Threads, RoundAsTheirCallerDoes) {
  thread_ids();  // Otherwise the workers would inherit the mode when they start.
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::vector<int> rounded_up(kThreads);
    on_each_thread([&](int64_t k) {
      const volatile float one = 1;
      rounded_up[k] = one + 1e-10F > one;
    });
    EXPECT_EQ(rounded_up, std::vector<int>(kThreads, mode == FE_UPWARD));
  }
}

TEST_F(Threads, ServeSeveralCallersAtOnce) {
  const Module twice = Twice::module();
  const auto call_often = [&](float value, size_t length) {
    const NDArray x = array_of(std::vector<float>(length, value));
    for (int call = 0; call < 200; ++call) {
      const NDArray y = array_of(std::vector<float>(length));
      twice(x, y);
      ASSERT_EQ(values_of(y), std::vector<float>(length, 2 * value));
    }
  };
  std::vector<std::thread> callers;
  for (int k = 1; k <= 6; ++k) callers.emplace_back(call_often, k, 100 * k);
  for (std::thread& caller : callers) caller.join();
}

TEST_F(Threads, StartAgainAfterFork) {
  const std::vector<std::thread::id> ids = thread_ids();
  EXPECT_EQ(status_in_child([] { return thread_ids()[1] != std::this_thread::get_id(); }), 0);
  EXPECT_EQ(thread_ids(), ids);
}

TEST_F(Threads, StartAgainAfterForkDuringAnotherThreadsLoop) {
  std::atomic<int> inside{0};
  std::atomic<bool> forked{false};
  std::thread other([&] {
    on_each_thread([&](int64_t) {
      ++inside;
      while (!forked) std::this_thread::yield();
    });
  });
  while (inside < kThreads) std::this_thread::yield();
  EXPECT_EQ(status_in_child([] { return thread_ids()[1] != std::this_thread::get_id(); }), 0);
  forked = true;
  other.join();
}

TEST_F(Threads, CanBeLentByAHostUntilFork) {
  static int threads_asked_for = 0;
  set_parallel_for([](int64_t begin, int64_t end, RangeTask task, void* closure, int threads) {
    threads_asked_for += threads;
    task(closure, begin, end);
  });
  EXPECT_TRUE(visits_each_once(0, 3));
  EXPECT_EQ(status_in_child([] { return visits_each_once(0, 3) && threads_asked_for == 3; }), 0);
  set_parallel_for(nullptr);
  EXPECT_TRUE(visits_each_once(0, 3));
  EXPECT_EQ(std::exchange(threads_asked_for, 0), 3);
}

TEST_F(Threads, ThatAreLentAreNotAskedAgainForANestedLoop) {
  static std::atomic<int> requests{0};
  set_parallel_for([](int64_t begin, int64_t end, RangeTask task, void* closure, int) {
    ++requests;
    std::thread other(task, closure, begin + 1, end);
    task(closure, begin, begin + 1);
    other.join();
  });
  std::atomic<int> covered{0};
  for (int loop = 0; loop < 2; ++loop)
    parallel_for(0, 2, [&](int64_t, int64_t) { covered += visits_each_once(0, 100) ? 1 : 0; });
  set_parallel_for(nullptr);
  EXPECT_EQ(covered, 4);
  EXPECT_EQ(requests.exchange(0), 2);
}

TEST_F(Threads, MustBeOfASaneNumber) {
  EXPECT_ERROR(set_num_threads(0), ValueError, "must be in 1..1024, but is 0");
  EXPECT_THROW(set_num_threads(kMaxThreads + 1), ValueError);
  EXPECT_EQ(get_num_threads(), kThreads);
}

TEST(Shares, GiveTheFrontToTheOwnerAndNothingToALateThread) {
  using Starts = std::vector<int64_t>;
  const RangeTask record = [](void* starts, int64_t begin, int64_t) noexcept {
    static_cast<Starts*>(starts)->push_back(begin);
  };
  Starts starts;
  Share share;
  share.post({2, 2, record, &starts, float_mode()}, 10, 3);
  share.drain(1, Share::End::kFront);
  EXPECT_FALSE(share.finished());
  share.drain(2, Share::End::kFront);
  EXPECT_TRUE(share.finished());
  share.post({3, 2, record, &starts, float_mode()}, 20, 3);
  share.drain(3, Share::End::kBack);
  EXPECT_EQ(starts, (Starts{10, 11, 12, 22, 21, 20}));
}

}  // namespace
}  // namespace tulle::runtime
