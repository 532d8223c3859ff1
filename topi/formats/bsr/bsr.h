// Blocks of one shape, with a mask over the slots that hold no entry.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats {

/// Whether a sample of the entries shows that they would fill this `share` of such blocks' slots.
bool fills_blocks(const sparse::Pattern& pattern, int64_t height, int64_t width, double share);

/// For a GPU, or for a vector on a CPU, if a sample of the entries shows that blocks would be full
/// enough.
std::optional<Plan> plan_of_blocks(const Survey& survey);

}  // namespace tulle::topi::formats
