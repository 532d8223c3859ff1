// A table that forgets what has not been asked for in a while.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>

namespace tulle::topi {

/// It holds at least the last `least` values that were used, and at most twice as many. It is for
/// one thread at a time.
template <typename Value>
class Recent {
 public:
  explicit Recent(size_t least) : least_(least) {}

  /// The value for `key`, from `make()` if there is none. `make` may use the table too.
  template <typename Make>
  Value get(const std::string& key, const Make& make) {
    if (const auto found = young_.find(key); found != young_.end()) return found->second;
    const auto old = old_.find(key);
    Value value = old != old_.end() ? old->second : make();
    if (young_.size() >= least_) old_ = std::exchange(young_, {});
    young_.emplace(key, value);
    return value;
  }

 private:
  size_t least_;
  std::unordered_map<std::string, Value> young_;
  std::unordered_map<std::string, Value> old_;
};

}  // namespace tulle::topi
