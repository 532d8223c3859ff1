#include "launcher.h"

#include <array>
#include <mutex>

#include "memo.h"
#include "recent.h"
#include "tulle/base/process.h"
#include "tulle/driver/cache.h"
#include "tulle/te/values.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

const Target& unchecked_target(const std::string& text) {
  return made_once([] { return Memo<std::string, Target>(); }).get(text, [&] {
    Target target = named_target(text);
    if (std::exchange(target.checked, false)) target.text += " -unchecked";
    return target;
  });
}

const Target& named_target(const std::string& text) {
  return made_once([] { return Memo<std::string, Target>(); }).get(text, [&] {
    return make_target(text);
  });
}

Schedule Kernel::schedule(const Target& target) const {
  Schedule schedule = default_schedule(outputs, target);
  for (const Tensor& array : vouched) vouch_for(schedule, array);
  return schedule;
}

LoweredFunction Kernel::lower(const Target& target) const {
  return tulle::lower(schedule(target), arguments, target, name);
}

// A distance within the library is the same in every process, and the disk's cache tells its builds
// apart.
void KernelKey::add_code(intptr_t address) {
  add_number(address - reinterpret_cast<intptr_t>(&find_or_build));
}

const runtime::Function& find_or_build(const Target& target, const KernelKey& key,
                                       const std::function<Kernel()>& define) {
  using Bucket = Memo<std::pair<const Target*, std::string>, runtime::Function>;
  const auto& table = made_once([] { return std::array<Bucket, 1024>(); });
  const Bucket& bucket = table[std::hash<std::string>()(key.bytes()) % table.size()];
  return bucket.get({&target, key.bytes()}, [&] {
    return build_cached(key.bytes(), target, [define, &target] { return define().lower(target); })
        .entry();
  });
}

runtime::Function find_or_build_recent(const Target& target, const KernelKey& key,
                                       const std::function<Kernel()>& define) {
  struct Slot {
    std::mutex mutex;
    std::optional<runtime::Function> function;
  };
  struct Table {
    std::mutex mutex;
    Recent<std::shared_ptr<Slot>> slots{1024};
  };
  Table& table = *made_once([] { return std::make_unique<Table>(); });
  const ProcessGuard guard;
  std::unique_lock lock(table.mutex);
  const std::shared_ptr<Slot> slot = table.slots.get(KernelKey(target.text, key.bytes()).bytes(),
                                                     [] { return std::make_shared<Slot>(); });
  lock.unlock();
  const std::lock_guard building(slot->mutex);
  if (!slot->function) {
    // A module keeps its maker to show its source, which nobody can ask of this one. So the maker
    // lets go of `define`, and of the matrices that it may hold.
    const auto held = std::make_shared<std::function<Kernel()>>(define);
    const auto make = [lent = std::weak_ptr(held), &target] {
      return (*std::shared_ptr(lent))().lower(target);
    };
    slot->function = build_cached(key.bytes(), target, make).entry();
  }
  return *slot->function;
}

}  // namespace tulle::topi
