// Rounding the sizes of tiles and teams.
#pragma once

#include <cstdint>

namespace tulle::topi {

/// Doubles `least` until it reaches `value`, or `most`.
template <typename Number>
int64_t power_of_two_above(Number value, int64_t least, int64_t most) {
  int64_t power = least;
  while (static_cast<Number>(power) < value && power < most) power *= 2;
  return power;
}

/// Doubles 1 while that stays within `value`, until it reaches `most`.
inline int64_t power_of_two_below(double value, int64_t most = int64_t{1} << 40) {
  int64_t power = 1;
  while (power < most && static_cast<double>(power) * 2 <= value) power *= 2;
  return power;
}

}  // namespace tulle::topi
