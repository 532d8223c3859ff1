// Kernels in which a team of threads works on each row.
#pragma once

#include "schedule/fusion.h"

namespace tulle::topi::cuda {

/// Schedules a row pipeline, or a single reduction, whose rows are its outputs. Members that do not
/// fit on the chip are inlined or stay at the root; the latter are returned, still to be scheduled.
std::vector<FusedStage> schedule_rows(Schedule& schedule, FusedGroup group);

}  // namespace tulle::topi::cuda
