// Blocks of one shape, with a mask over the slots that hold no entry.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats {

/// For a GPU, if a sample of the entries shows that blocks would be full enough.
std::optional<Plan> plan_of_blocks(const Survey& survey);

}  // namespace tulle::topi::formats
