#include "tulle/sparse/scarce_memory.h"

#include <algorithm>
#include <exception>

#include "tulle/sparse/parts.h"

namespace tulle::sparse {

void prepare_to_throw() { [[maybe_unused]] const volatile int count = std::uncaught_exceptions(); }

int affordable_threads(int64_t wanted) {
  const auto threads = static_cast<int>(std::min<int64_t>(wanted, runtime::get_num_threads()));
  return threads > 1 && runtime::has_room_for_threads(threads) ? threads : 1;
}

int threads_for(int64_t entries) {
  constexpr int64_t kLeastShare = 1 << 15;
  return static_cast<int>(std::clamp<int64_t>(entries / kLeastShare, 1, runtime::kMaxThreads));
}

}  // namespace tulle::sparse
