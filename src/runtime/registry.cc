#include "tulle/runtime/registry.h"

#include <pthread.h>

#include <map>
#include <mutex>

#include "runtime/cublas/product.h"
#include "runtime/cusparse/product.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

// dmlc::Registry does not fit: its lookups take no lock, and an entry cannot be replaced while
// another thread is calling it.
using Table = std::map<std::string, std::shared_ptr<const ExternFunction>>;

std::mutex table_mutex;

// Holding the lock across fork keeps the child from inheriting it locked by a thread that is gone.
[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { table_mutex.lock(); }, [] { table_mutex.unlock(); }, [] { table_mutex.unlock(); });

/// Requires the lock. Never destroyed, since at exit its functions may belong to an interpreter
/// that has shut down.
Table& table() {
  static auto* const instance = new Table{
      {cusparse::kProductName, std::make_shared<const ExternFunction>(cusparse::multiply)},
      {cublas::kProductName, std::make_shared<const ExternFunction>(cublas::multiply)}};
  return *instance;
}

}  // namespace

// A displaced function is destroyed after the lock is released: its destructor may run any code.

void register_extern(const std::string& name, ExternFunction function, IfRegistered policy) {
  if (name.empty()) throw ValueError("an extern function needs a name, but got an empty one");
  if (!function) throw ValueError("the extern function '", name, "' is empty");
  auto entry = std::make_shared<const ExternFunction>(std::move(function));
  const std::lock_guard lock(table_mutex);
  auto& place = table()[name];
  if (place != nullptr && policy == IfRegistered::kRefuse) {
    throw ValueError("the extern function '", name,
                     "' is already registered. Ask to override it, or choose another name.");
  }
  place.swap(entry);
}

bool remove_extern(const std::string& name) {
  Table::node_type removed;
  const std::lock_guard lock(table_mutex);
  removed = table().extract(name);
  return !removed.empty();
}

std::shared_ptr<const ExternFunction> find_extern(const std::string& name) {
  const std::lock_guard lock(table_mutex);
  const auto found = table().find(name);
  return found == table().end() ? nullptr : found->second;
}

std::vector<std::string> extern_names() {
  std::vector<std::string> names;
  const std::lock_guard lock(table_mutex);
  for (const auto& [name, function] : table()) names.push_back(name);
  return names;
}

}  // namespace tulle::runtime
