#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <unordered_map>

#include "runtime/reuse/reclaim.h"
#include "tulle/base/error.h"
#include "tulle/runtime/gpu.h"
#include "tulle/runtime/reuse.h"
#include "tulle/runtime/stats.h"
#include "tulle/runtime/stream.h"

namespace tulle::runtime {
namespace {

/// Charged for each array, so that tiny results are bounded too. A GPU allocates no less.
constexpr int64_t kBookkeepingBytes = 512;

/// A result displaces none that has this many times its own worth left.
constexpr double kFarMore = 32;

struct Entry {
  std::string key;
  ResultCache::Result result;
  int64_t bytes;
  /// The seconds that a hit saves, for each byte.
  double worth;
};

/// By the clock at the last use plus the worth. Nodes move between queues without allocating, so
/// entries can be evicted when no memory is left, and destroyed after the lock is released.
using Queue = std::multimap<double, Entry>;

int64_t bytes_of(const NDArray& array) { return array.size() * array.dtype().bytes(); }

int64_t bytes_on(Device device, const Entry& entry) {
  int64_t bytes = 0;
  for (const NDArray& array : entry.result.arrays) {
    if (array.device() == device) bytes += bytes_of(array) + kBookkeepingBytes;
  }
  return bytes;
}

NDArray private_copy(const NDArray& array) {
  NDArray copy = NDArray::empty(array.shape(), array.dtype(), array.device());
  copy_in_parallel(array, copy);
  if (!array.device().is_cpu()) synchronize_stream(array.device());  // A hit may be on any stream.
  return copy;
}

// One lock guards all caches. No array is allocated, copied or released under it.
std::mutex caches_mutex;
ResultCache::State* newest_cache = nullptr;

[[maybe_unused]] const int kForkHandler = pthread_atfork(
    [] { caches_mutex.lock(); }, [] { caches_mutex.unlock(); }, [] { caches_mutex.unlock(); });

}  // namespace

struct ResultCache::State {
  int64_t budget = 0;
  bool is_closed = false;
  /// Of the entries, and of the copies that are being made.
  int64_t bytes = 0;
  /// Rises to the rank of each entry that is displaced, so that those not used since grow old.
  double clock = 0;
  Queue queue;
  std::unordered_map<std::string_view, Queue::iterator> places;
  std::set<int> gpus;
  State* older = nullptr;

  void remove(Queue::iterator place, Queue& removed) noexcept {
    bytes -= place->second.bytes;
    places.erase(place->second.key);
    removed.insert(queue.extract(place));
  }

  bool takes(const std::string& key) const { return !is_closed && places.count(key) == 0; }

  /// If it succeeds, the entry's bytes are reserved.
  bool make_room(const Entry& entry, Queue& evicted) {
    auto end = queue.begin();
    for (int64_t room = budget - bytes; room < entry.bytes; room += (end++)->second.bytes) {
      if (end == queue.end()) return false;
      if (end->first - clock > kFarMore * entry.worth) {
        clock += entry.worth;
        return false;
      }
    }
    while (queue.begin() != end) {
      clock = std::max(clock, queue.begin()->first);
      remove(queue.begin(), evicted);
      count(Counter::kReuseEvictions);
    }
    bytes += entry.bytes;
    return true;
  }

  /// Gives the number of entries. It takes the lock itself.
  int64_t remove_all() {
    Queue removed;
    std::set<int> used;
    {
      const std::lock_guard lock(caches_mutex);
      while (!queue.empty()) remove(queue.begin(), removed);
      used.swap(gpus);
    }
    const auto entries = static_cast<int64_t>(removed.size());
    removed.clear();
    for (const int id : used) {
      // After a fork the GPU is gone.
      if (Device::cuda(id).exists()) empty_gpu_cache(Device::cuda(id));
    }
    return entries;
  }
};

namespace {

/// Room in a cache, which is given back unless it is filled.
class Reservation {
 public:
  Reservation(ResultCache::State& cache, int64_t bytes) : cache_(cache), bytes_(bytes) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    const std::lock_guard lock(caches_mutex);
    cache_.bytes -= bytes_;
  }

  /// Moves the one entry of `from` into the cache, unless another thread was first.
  bool fill(Queue& from) {
    const Entry& entry = from.begin()->second;
    const std::lock_guard lock(caches_mutex);
    if (!cache_.takes(entry.key)) return false;
    for (const NDArray& array : entry.result.arrays) {
      if (!array.device().is_cpu()) cache_.gpus.insert(array.device().id);
    }
    Queue::iterator& place = cache_.places[entry.key];
    Queue::node_type node = from.extract(from.begin());
    node.key() = cache_.clock + entry.worth;
    place = cache_.queue.insert(std::move(node));
    bytes_ = 0;
    return true;
  }

 private:
  ResultCache::State& cache_;
  int64_t bytes_;
};

}  // namespace

ResultCache::ResultCache(int64_t budget_bytes) : state_(std::make_unique<State>()) {
  if (budget_bytes < 0) throw ValueError("a budget must not be negative, but is ", budget_bytes);
  state_->budget = budget_bytes;
  const std::lock_guard lock(caches_mutex);
  state_->older = newest_cache;
  newest_cache = state_.get();
}

ResultCache::~ResultCache() {
  const std::lock_guard lock(caches_mutex);
  State** link = &newest_cache;
  while (*link != state_.get()) link = &(*link)->older;
  *link = state_->older;
}

std::optional<ResultCache::Result> ResultCache::find(const std::string& key) {
  const std::lock_guard lock(caches_mutex);
  const auto found = state_->places.find(key);
  if (found == state_->places.end()) return std::nullopt;
  Queue::node_type node = state_->queue.extract(found->second);
  node.key() = state_->clock + node.mapped().worth;
  found->second = state_->queue.insert(std::move(node));
  count(Counter::kReuseHits);
  return found->second->second.result;
}

bool ResultCache::keep(const std::string& key, const Result& result, double seconds) {
  if (!(seconds >= 0 && seconds < 1e18)) throw ValueError("no result takes ", seconds, " seconds");
  Queue own;
  Entry& entry = own.emplace(0, Entry{key, {{}, result.note}, 0, 0})->second;
  entry.bytes = result.arrays.empty() ? kBookkeepingBytes : 0;
  for (const NDArray& array : result.arrays) {
    const int64_t room = state_->budget - entry.bytes - kBookkeepingBytes;
    if (room < 0 || array.size() > room / array.dtype().bytes()) return false;
    entry.bytes += bytes_of(array) + kBookkeepingBytes;
  }
  entry.worth = seconds / static_cast<double>(entry.bytes);
  {
    Queue evicted;
    const std::lock_guard lock(caches_mutex);
    if (!state_->takes(key) || !state_->make_room(entry, evicted)) return false;
  }
  Reservation reservation(*state_, entry.bytes);
  try {
    for (const NDArray& array : result.arrays) entry.result.arrays.push_back(private_copy(array));
  } catch (const MemoryError&) {
    return false;
  }
  return reservation.fill(own);
}

bool ResultCache::evict_all() {
  const int64_t entries = state_->remove_all();
  count(Counter::kReuseEvictions, entries);
  return entries > 0;
}

void ResultCache::close() {
  {
    const std::lock_guard lock(caches_mutex);
    state_->is_closed = true;
  }
  state_->remove_all();
}

int64_t ResultCache::bytes() const {
  const std::lock_guard lock(caches_mutex);
  return state_->bytes;
}

bool reclaim(Device device, int64_t bytes) noexcept {
  Queue evicted;
  const std::lock_guard lock(caches_mutex);
  for (ResultCache::State* cache = newest_cache; cache != nullptr; cache = cache->older) {
    for (auto next = cache->queue.begin(); next != cache->queue.end();) {
      if (bytes <= 0 && !evicted.empty()) return true;
      const auto place = next++;
      const int64_t held = bytes_on(device, place->second);
      if (held == 0) continue;
      bytes -= held;
      cache->remove(place, evicted);
      count(Counter::kReuseEvictions);
    }
  }
  return !evicted.empty();
}

}  // namespace tulle::runtime
