// Values that a pass names ahead of a statement.
#pragma once

#include <utility>
#include <vector>

#include "ir/nodes.h"

namespace tulle::lowering {

/// Variables and their values, each of which may use those before it.
using Names = std::vector<std::pair<Expr, Expr>>;

inline Stmt with_names(const Names& names, Stmt body) {
  for (auto name = names.rbegin(); name != names.rend(); ++name)
    body = ir::Let::make(name->first, name->second, body);
  return body;
}

}  // namespace tulle::lowering
