#include "launcher.h"

#include <array>

#include "memo.h"
#include "tulle/base/process.h"
#include "tulle/driver/cache.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

const Target& unchecked_target(const std::string& text) {
  return made_once([] { return Memo<std::string, Target>(); }).get(text, [&] {
    Target target = make_target(text);
    if (std::exchange(target.checked, false)) target.text += " -unchecked";
    return target;
  });
}

LoweredFunction Kernel::lower(const Target& target) const {
  return tulle::lower(default_schedule(outputs, target), arguments, target, name);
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

}  // namespace tulle::topi
