// What only the code generator knows about a target's processor.
#pragma once

#include "tulle/base/dot_instructions.h"
#include "tulle/base/target.h"

namespace tulle {

DotInstructions dot_instructions(const Target& target);

}  // namespace tulle
