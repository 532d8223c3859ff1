// Running several iterations of a loop body at once, one per lane.
#pragma once

#include "ir/nodes.h"
#include "tulle/base/target.h"

namespace tulle::lowering {

/// How many values of `type` one vector holds while they are worked on: narrow floats as float32.
inline int working_lanes(DataType type, const Target& target) {
  return target.vector_lanes(type.is_float() && type.bits < 32 ? DataType::floating(32) : type);
}

/// The body of `loop` for `lanes` consecutive iterations from `first`. If `mask` is defined, only
/// its lanes run, and there must be one at least. Throws ScheduleError for what lanes cannot share.
Stmt widen(const ir::For& loop, const Expr& first, int lanes, const Expr& mask = {});

}  // namespace tulle::lowering
