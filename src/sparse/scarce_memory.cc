#include "sparse/scarce_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <exception>

#include "tulle/sparse/parts.h"

namespace tulle::sparse {

void prepare_to_throw() { [[maybe_unused]] const volatile int count = std::uncaught_exceptions(); }

int affordable_threads(int64_t wanted) {
  // A thread takes a stack, and an arena of 64 MiB from malloc.
  constexpr size_t kBytesPerThread = size_t{80} << 20;
  const auto threads = static_cast<int>(std::min<int64_t>(wanted, runtime::get_num_threads()));
  if (threads < 2) return 1;
  const size_t bytes = threads * kBytesPerThread;
  void* const room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return 1;
  munmap(room, bytes);
  return threads;
}

int threads_for(int64_t entries) {
  constexpr int64_t kLeastShare = 1 << 15;
  return entries < 2 * kLeastShare ? 1 : affordable_threads(entries / kLeastShare);
}

}  // namespace tulle::sparse
