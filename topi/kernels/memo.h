// A table of things that are made on first use and then kept.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace tulle::topi {

/// For a few entries. It takes no lock, so a lookup costs nanoseconds and a fork can leave nothing
/// held. The price is that threads which miss together each make a value, of which one is kept.
template <typename Key, typename Value>
class Memo {
 public:
  Memo() = default;
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo() {
    for (const Node* node = head_.load(); node != nullptr;) delete std::exchange(node, node->next);
  }

  /// The value for `key`, from `make()` if there is none. It lives as long as the table.
  template <typename Make>
  const Value& get(const Key& key, const Make& make) const {
    const Node* found = find(head_.load(std::memory_order_acquire), key);
    return found != nullptr ? found->value : add(key, make);
  }

  template <typename Visitor>
  void for_each(const Visitor& visitor) const {
    for (const Node* node = head_.load(); node != nullptr; node = node->next) {
      visitor(node->key, node->value);
    }
  }

 private:
  struct Node {
    Key key;
    Value value;
    const Node* next;
  };

  static const Node* find(const Node* node, const Key& key) {
    while (node != nullptr && !(node->key == key)) node = node->next;
    return node;
  }

  template <typename Make>
  [[gnu::noinline]] const Value& add(const Key& key, const Make& make) const {
    std::unique_ptr<Node> node(new Node{key, make(), head_.load()});
    do {
      if (const Node* rival = find(node->next, key)) return rival->value;
    } while (!head_.compare_exchange_weak(node->next, node.get()));
    return node.release()->value;
  }

  mutable std::atomic<const Node*> head_{nullptr};
};

}  // namespace tulle::topi
