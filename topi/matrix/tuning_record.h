// What a search leaves behind. docs/internals/stored-formats.md gives the stored form.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "matrix/trial.h"
#include "tulle/driver/cache.h"

namespace tulle::topi::matrix {

struct Record {
  /// As `spell` gives it.
  std::string plan;
  int64_t tried = 0;
  int64_t candidates = 0;
  /// What the search was given.
  int64_t milliseconds = 0;
  /// The plan's speed, with that of the planner's choice as 100.
  int64_t percent = 100;
};

/// One line with all of a plan but its reason.
std::string spell(const Plan& plan);

/// Of the pattern, the job and the target. Stored records are found by it, so it never changes.
cache::Key record_key(const Trial& trial);

/// False saves working out a key, which reads the whole pattern.
bool may_have_records();

/// Nothing for a record that is missing, damaged or of another version.
std::optional<Record> find_record(const cache::Key& key);

/// On disk, or else for the life of the process.
void keep_record(const cache::Key& key, const Record& record);

}  // namespace tulle::topi::matrix
