// Carrying out Stage::accumulate.
#pragma once

#include <vector>

#include "te/schedule_node.h"
#include "tulle/te/signature.h"

namespace tulle::lowering {

/// A copy of `schedule` in which each stage that accumulates computes the parts of precise.h. One
/// whose readers all accumulate alike has those as its outputs. Any other keeps its output; if it
/// reduces, the Accumulator rounds the parts.
te::ScheduleNode apply_accumulations(const te::ScheduleNode& schedule,
                                     const std::vector<Argument>& arguments);

}  // namespace tulle::lowering
