// Reading the parameters of a schedule.
#pragma once

#include "tulle/base/error.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

/// The `given` choices, and those of a product's `own` that have other names.
inline Choices overriding(Choices given, const Choices& own) {
  given.insert(own.begin(), own.end());
  return given;
}

/// The choice of that name, or `fallback`. Throws ScheduleError for one that is out of range.
inline int64_t choice(const Choices& choices, const char* name, int64_t fallback, int64_t least,
                      int64_t most) {
  const auto found = choices.find(name);
  if (found == choices.end()) return fallback;
  if (found->second < least || found->second > most)
    throw ScheduleError("the schedule parameter ", name, " is out of range: ", found->second);
  return found->second;
}

}  // namespace tulle::topi
