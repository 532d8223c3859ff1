// Plans that were chosen by measurement.
#pragma once

#include <cstdint>
#include <optional>

#include "matrix/trial.h"

namespace tulle::topi::matrix {

/// The plan of a record, or of a search if a TuningScope is open and the trial may run. Nothing
/// leaves the choice to choose_plan. It may take seconds and call the scope's observer, so the
/// caller holds no lock.
std::optional<Plan> tuned_plan(const Trial& trial);

/// What tuned_plan gave holds for as long as this value is what it was just before that call.
uint64_t tuning_epoch();

}  // namespace tulle::topi::matrix
