// Element-wise operators on sparse matrices.
#pragma once

#include "graph/table.h"

namespace tulle::topi::graph {

/// Records an element-wise operator. With matrices among the operands it runs on their entries if
/// the others would give zeros, and else on dense copies.
Value record_elementwise(Builder& graph, const std::string& name,
                         const std::vector<Value>& operands, const Attributes& attributes);

}  // namespace tulle::topi::graph
