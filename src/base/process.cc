#include "tulle/base/process.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

namespace tulle {
namespace {

// Not a shared_mutex: the child cannot unlock one, and a stream of readers would starve the fork.
std::mutex entrance;
std::atomic<int> threads_inside{0};
/// The guards of this thread, and one more while it keeps the entrance closed.
thread_local int depth = 0;

void close_entrance() {
  if (depth++ > 0) return;
  entrance.lock();
  while (threads_inside.load() != 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void open_entrance() {
  if (--depth == 0) entrance.unlock();
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(close_entrance, open_entrance, open_entrance);

}  // namespace

ProcessGuard::ProcessGuard() {
  if (depth++ > 0) return;
  const std::lock_guard lock(entrance);
  ++threads_inside;
}

ProcessGuard::~ProcessGuard() {
  if (--depth == 0) --threads_inside;
}

void prepare_exit() { close_entrance(); }

}  // namespace tulle
