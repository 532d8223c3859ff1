// From the operands that a Builder holds to those of a call.
#pragma once

#include "tulle/topi/graph/run.h"

namespace tulle::topi::graph {

/// They are valid until the Builder gets another input. Throws ValueError if it lacks one.
std::vector<Lent> lent_operands(const Builder& graph);

/// Throws ValueError if there are no outputs.
Builder& builder_of(const std::vector<Value>& outputs);

}  // namespace tulle::topi::graph
