// From a schedule to kernels and a host plan.
#pragma once

#include <string>
#include <vector>

#include "ir/kernel.h"
#include "runtime/plan.h"
#include "tulle/base/target.h"
#include "tulle/te/schedule.h"
#include "tulle/te/signature.h"

namespace tulle::lowering {

struct Function {
  Target target;
  /// Its Launch steps count kernels from 0, within `kernels`.
  runtime::plan::Function plan;
  std::vector<ir::Kernel> kernels;

  /// For printing: the parameters, the loops as scheduled, and the loops after every pass.
  std::vector<ir::Piece> parameters;
  Stmt scheduled;
  Stmt final;

  /// The results of the stages that stream their stores.
  std::vector<ir::BufferRef> streamed;
};

/// `name` must be a C identifier. Throws ScheduleError for a schedule that cannot be honoured, and
/// ValueError for arguments that do not fit the definition.
Function lower(const Schedule& schedule, const std::vector<Argument>& arguments,
               const Target& target, const std::string& name);

/// `body` under the function's signature.
std::string print(const Function& function, const Stmt& body);

}  // namespace tulle::lowering
