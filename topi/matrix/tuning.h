// Plans that were chosen by measurement.
#pragma once

#include <optional>

#include "matrix/trial.h"
#include "tulle/topi/tuning.h"

namespace tulle::topi::matrix {

/// The plan of a record, or of a search if a TuningScope is open and the trial may run. Nothing
/// leaves the choice to choose_plan. It may take seconds and call the scope's observer, so the
/// caller holds no lock. The answer holds while plan_epoch() is what it was just before the call.
std::optional<Plan> tuned_plan(const Trial& trial);

}  // namespace tulle::topi::matrix
