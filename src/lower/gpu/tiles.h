// The innermost loops of a stage that runs on tensor cores.
#pragma once

#include "lower/accumulator.h"

namespace tulle::lowering {

/// Throws ScheduleError if the target, or a primitive that came later, rules the tiles out.
void check_tiles(const te::StageNode& stage, const Target& target);

/// What stands for stage.tiles' loops at `point`. `checks` gives those that a term needs.
Stmt multiply_tiles(const te::StageNode& stage, const Point& point, const Accumulator& accumulator,
                    Iteration& iteration, const Definitions& definitions,
                    const Iteration::Body& checks);

}  // namespace tulle::lowering
