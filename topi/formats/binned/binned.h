// CSR in three bins of rows: giant, medium and short ones. Each bin has a loop nest of its own.
#pragma once

#include "formats/survey.h"

namespace tulle::topi::formats {

/// For the schedule "adaptive". The planner never chooses the format by itself.
Plan adaptive_plan(const Survey& survey);

}  // namespace tulle::topi::formats
