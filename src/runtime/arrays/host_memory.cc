#include "runtime/arrays/host_memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/reuse/reclaim.h"
#include "tulle/runtime/pages.h"

namespace tulle::runtime {
namespace {

constexpr uintptr_t kPage = 1 << 16;  // The largest that a usual system has.
constexpr int64_t kHugePage = int64_t{2} << 20;

}  // namespace

int64_t host_memory_limit() noexcept {
  struct sysinfo info;
  if (sysinfo(&info) != 0) return int64_t{1} << 47;  // The address space is the only known bound.
  return static_cast<int64_t>(info.totalram + info.totalswap) * info.mem_unit;
}

void prefer_huge_pages(void* memory, int64_t bytes) noexcept {
  if (bytes < kLeastForHugePages) return;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(memory) % kPage);
  madvise(static_cast<char*>(memory) + skipped, bytes - skipped, MADV_HUGEPAGE);
}

void* allocate_host(int64_t bytes) noexcept {
  const bool large = bytes >= kLeastForHugePages;
  if (bytes < 0 || (large && bytes > host_memory_limit())) return nullptr;
  void* memory = nullptr;
  // glibc reuses freed blocks up to this size, but maps one with a large alignment anew each time.
  const int64_t alignment = bytes > 16 * kHugePage ? kHugePage : kHostAlignment;
  while (posix_memalign(&memory, alignment, std::max(bytes, kHostAlignment)) != 0) {
    if (!reclaim(Device::cpu(), bytes)) return nullptr;
  }
  prefer_huge_pages(memory, bytes);
  return memory;
}

void free_host(void* memory) noexcept { std::free(memory); }

}  // namespace tulle::runtime
