// Stands in for the two functions that would make Tulle's libraries need more than glibc 2.34 and
// GCC 11's libstdc++. The linker's --wrap, in Library.cmake, sends their callers here.
#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <mutex>

namespace tulle {

// glibc has it from 2.36 on, and LLVM names temporary files by it. glibc's also aborts on failure.
uint32_t random_word() asm("__wrap_arc4random");
uint32_t random_word() {
  uint32_t word = 0;
  if (getentropy(&word, sizeof word) != 0) std::abort();
  return word;
}

// GCC 12 gave std::condition_variable::wait a new symbol version.
void wait_on(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) asm(
    "__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
void wait_on(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(condition.native_handle(), lock.mutex()->native_handle());
}

}  // namespace tulle
