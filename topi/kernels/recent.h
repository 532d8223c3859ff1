// A table that forgets what has not been asked for in a while.
#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace tulle::topi {

/// It holds the `most` values that were used last. It is for one thread at a time.
template <typename Value>
class Recent {
 public:
  explicit Recent(size_t most) : most_(most) {}

  /// The value for `key`, from `make()` if there is none. `make` may use the table for other keys.
  template <typename Make>
  Value get(const std::string& key, const Make& make) {
    if (const auto found = places_.find(key); found != places_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      entries_.emplace_front(key, make());
      places_.emplace(entries_.front().first, entries_.begin());
    }
    if (entries_.size() > most_) {
      places_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return entries_.front().second;
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;

  size_t most_;
  /// The latest comes first.
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> places_;
};

}  // namespace tulle::topi
