// The table of the level 1 routines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tulle/topi/elementwise.h"

namespace tulle::topi::blas1 {

struct Routine {
  /// The names of its operands.
  std::vector<const char*> parameters;
  bool reduces;
  /// Takes operands that have been checked.
  Tensor (*define)(const std::string& name, const std::vector<Operand>& operands);
};

/// Throws unless there is such a routine, with that many operands.
const Routine& find_routine(const std::string& name, size_t operands);

inline bool is_vector(std::string_view parameter) { return parameter == "x" || parameter == "y"; }

}  // namespace tulle::topi::blas1
