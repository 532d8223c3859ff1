// What Tulle keeps on disk between processes. docs/tuning.md describes the folder and its files.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tulle/driver/build.h"

namespace tulle {

/// As `build({make()}, target)`, but a function that the cache holds is not even lowered. `recipe`
/// must determine the result of `make`, given the target and the builds of Tulle and of the library
/// that defines `make`. The module may keep `make` to answer get_source, so `make` must own what it
/// captures, and should not capture large arrays.
runtime::Module build_cached(const std::string& recipe, const Target& target,
                             std::function<LoweredFunction()> make);

/// All that schedules and code generators may know about a target, however it was spelled.
std::string features_of(const Target& target);

namespace cache {

/// Each kind has a folder of its own. Only kernels are ever evicted.
enum class Shelf : uint8_t { kKernels, kRecords };

/// The name of a file on a shelf: a 128-bit hash of what determines its contents.
struct Key {
  uint64_t high = 0;
  uint64_t low = 0;

  static Key of(std::string_view bytes);
  /// 32 hexadecimal digits.
  std::string text() const;
};

// No trouble with the folder or its files makes these throw.

/// Whether the shelf may hold anything, which saves working out a key.
bool may_hold(Shelf shelf);
/// The bytes of a file, which the caller has to check.
std::optional<std::string> read(Shelf shelf, const Key& key);
/// Readers see the whole file or none. Returns whether it was written.
bool write(Shelf shelf, const Key& key, std::string_view bytes);

struct Usage {
  int64_t files = 0;
  int64_t bytes = 0;
};

struct Status {
  /// Empty if there is none.
  std::string folder;
  /// Why nothing is stored, or "".
  std::string problem;
  /// On the bytes of kernels.
  int64_t limit = 0;
  Usage kernels;
  Usage records;
};

Status status();

/// Deletes Tulle's files from a shelf, and returns what went. Throws OSError if one stays.
Usage clear(Shelf shelf);

}  // namespace cache
}  // namespace tulle
