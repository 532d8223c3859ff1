#include "runtime/call/arena.h"

#include <algorithm>
#include <utility>

#include "runtime/arrays/host_memory.h"

namespace tulle::runtime {
namespace {

// A plain pointer outlives the thread's destructors, so these may still call compiled functions.
thread_local Arena* thread_arena = nullptr;

struct ArenaReaper {
  ~ArenaReaper() { delete std::exchange(thread_arena, nullptr); }
};

}  // namespace

Arena& Arena::of_this_thread() {
  if (thread_arena == nullptr) {
    thread_local ArenaReaper reaper;
    thread_arena = new Arena;
  }
  return *thread_arena;
}

Arena::~Arena() {
  for (Block& block : blocks_) drop(block);
}

bool Arena::grow(int64_t bytes) noexcept {
  try {
    if (depth_ == blocks_.size()) blocks_.emplace_back();
  } catch (const std::bad_alloc&) {
    return false;
  }
  drop(blocks_[depth_]);
  if (bytes > kMaxCachedBytes - held_bytes_) {
    for (size_t depth = depth_; depth < blocks_.size(); ++depth) drop(blocks_[depth]);
    // Temporaries that each fit the machine may not fit together.
    if (bytes > host_memory_limit() - held_bytes_) return false;
  }
  void* memory = allocate_host(bytes);
  if (memory == nullptr) return false;
  blocks_[depth_] = {memory, bytes};
  held_bytes_ += bytes;
  return true;
}

void Arena::trim() noexcept {
  while (held_bytes_ > kMaxCachedBytes) {
    drop(*std::max_element(blocks_.begin(), blocks_.end(),
                           [](const Block& a, const Block& b) { return a.bytes < b.bytes; }));
  }
}

void Arena::drop(Block& block) noexcept {
  if (block.memory == nullptr) return;
  free_host(block.memory);
  held_bytes_ -= block.bytes;
  block = {};
}

}  // namespace tulle::runtime
