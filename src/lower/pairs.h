// The pass after which no complex value is left, so that code generators know of none.
#pragma once

#include <unordered_map>

#include "ir/nodes.h"

namespace tulle::lowering {

struct InPairs {
  Stmt body;
  /// The body reaches each complex array from outside as a real one of twice the length, which is
  /// the key here.
  std::unordered_map<const ir::Buffer*, ir::BufferRef> viewed;
};

/// Takes the body of one kernel. What that allocates itself becomes an array for each part, so that
/// a tile of sums needs no shuffles.
InPairs split_into_pairs(const Stmt& body);

/// The Let of a complex variable as two of real ones.
Stmt let_parts(const ir::Let& let);

}  // namespace tulle::lowering
