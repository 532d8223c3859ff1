// Giving a tensor another definition with the same elements, as when it is stored in another
// layout.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "tulle/te/schedule.h"

namespace tulle {

/// What stands in place of one read of a compute. An output axis of length 1 is given as 0.
using Reading = std::function<Expr(const Tensor& tensor, const std::vector<Expr>& subscripts)>;

/// Shows each read of a compute, as `restated` would.
void for_each_read(const Operation& op,
                   const std::function<void(const Tensor&, const std::vector<Expr>&)>& visit);

bool mentions(const Expr& expr, const Axis& axis);

/// Whether a subscript of a compute is itself read from a tensor.
bool gathers(const Operation& op);

/// A compute over `axes` of the element `at` of `op`, in which `read` has replaced the reads. `op`
/// has one output, and the bounds of its reduction axes are sizes.
Tensor restated(const Operation& op, const std::vector<Axis>& axes, const std::vector<Expr>& at,
                const Reading& read, const Label& label);

/// Pairs of a tensor, and a compute of the same shape and elements.
using Restatements = std::vector<std::pair<Tensor, Tensor>>;

/// Makes the stage of each first tensor compute the second. What those read gets stages, and the
/// stages that nothing needs any more are removed. No primitive may have been applied yet.
void restate(Schedule& schedule, const Restatements& restatements);

/// Whether `tensor` has a stage.
bool is_part_of(const Tensor& tensor, const Schedule& schedule);

}  // namespace tulle
