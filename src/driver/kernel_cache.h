// Compiled programs as entries of the cache. See docs/internals/stored-formats.md.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/kernel.h"
#include "runtime/program.h"
#include "tulle/driver/cache.h"

namespace tulle::driver {

/// Gives the kernels again, for the source text that an entry does not hold.
using KernelSource = std::function<std::vector<ir::Kernel>()>;

/// The place of one program in the cache, which may be empty. With the cache off, nothing is found
/// or kept.
class CacheEntry {
 public:
  /// `describe` gives bytes that determine the kernels, or none if it cannot. The target and the
  /// compiler are added.
  CacheEntry(const Target& target, const std::function<std::string()>& describe);

  /// The program, linked and ready for make_module. Nothing if the entry is missing or damaged.
  std::optional<runtime::Program> load(KernelSource kernels) const;
  void store(const runtime::Program& program) const;

 private:
  Target target_;
  std::optional<cache::Key> key_;
};

}  // namespace tulle::driver
