// Scratch memory for calls: frames, temporaries and what kernels ask for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace tulle::runtime {

/// A stack of allocations that belongs to one thread. Each depth keeps its block when released, so
/// a call that repeats an earlier one gets the same, cache-warm memory without allocating.
class Arena {
 public:
  /// What stays cached once the thread's outermost scope ends.
  static constexpr int64_t kMaxCachedBytes = int64_t{256} << 20;

  /// Releases, when it ends, everything allocated since it began.
  class Scope {
   public:
    explicit Scope(Arena& arena) : arena_(arena), depth_(arena.depth_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      arena_.depth_ = depth_;
      if (depth_ == 0 && arena_.held_bytes_ > kMaxCachedBytes) arena_.trim();
    }

   private:
    Arena& arena_;
    size_t depth_;
  };

  static Arena& of_this_thread();

  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// 64-byte aligned and never empty. Null if `bytes` is negative or cannot be had.
  void* push(int64_t bytes) noexcept {
    if (bytes < 0) return nullptr;
    const bool cached = depth_ < blocks_.size() && bytes <= blocks_[depth_].bytes;
    return cached || grow(bytes) ? blocks_[depth_++].memory : nullptr;
  }

  /// Uninitialised room for the runtime's own small tables. Throws std::bad_alloc.
  template <typename Element>
  Element* push_array(size_t count) {
    void* memory = push(static_cast<int64_t>(count * sizeof(Element)));
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<Element*>(memory);
  }

  /// Releases the newest allocation.
  void pop() noexcept { --depth_; }

  /// Live and cached together.
  int64_t held_bytes() const { return held_bytes_; }

 private:
  struct Block {
    void* memory = nullptr;
    int64_t bytes = -1;  ///< Less than any request while there is no memory.
  };

  bool grow(int64_t bytes) noexcept;
  void trim() noexcept;
  void drop(Block& block) noexcept;

  std::vector<Block> blocks_;
  size_t depth_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace tulle::runtime
