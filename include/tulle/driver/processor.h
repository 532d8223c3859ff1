// What only the code generator knows about a target's processor.
#pragma once

#include "tulle/base/dot_instructions.h"
#include "tulle/base/target.h"

namespace tulle {

DotInstructions dot_instructions(const Target& target);

/// Whether a gather from an array of one vector of 32-bit elements takes a single instruction.
bool gathers_by_shuffling(const Target& target);

}  // namespace tulle
