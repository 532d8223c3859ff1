// Reading the parameters of a schedule.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "tulle/base/error.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

/// A parameter that a nest has, and the field that gets its value.
struct Parameter {
  const char* name;
  std::optional<int64_t>& value;
  int64_t least;
  int64_t most;
};

/// Fills in the fields that `choices` name. Throws ScheduleError for one that is unknown or out of
/// range.
inline void read_choices(const Choices& choices, std::initializer_list<Parameter> parameters) {
  for (const auto& choice : choices) {
    const auto is_it = [&](const Parameter& each) { return choice.first == each.name; };
    const Parameter* found = std::find_if(parameters.begin(), parameters.end(), is_it);
    if (found == parameters.end())
      throw ScheduleError("there is no schedule parameter ", choice.first);
    if (choice.second < found->least || choice.second > found->most) {
      throw ScheduleError("the schedule parameter ", found->name,
                          " is out of range: ", choice.second);
    }
    found->value = choice.second;
  }
}

/// The `given` choices, and those of a fold's `own` that have other names.
inline Choices overriding(Choices given, const Choices& own) {
  given.insert(own.begin(), own.end());
  return given;
}

}  // namespace tulle::topi
