// A stable sort made of parallel loops, without atomics.
#pragma once

#include <functional>

#include "tulle/te/extern.h"

namespace tulle::topi {

/// By place in the sorted order: the key there, and the position that it came from.
struct SortedKeys {
  std::function<Expr(const Expr&)> key;
  std::function<Expr(const Expr&)> origin;
};

/// Sorts the positions 0..`count` - 1 by their keys, which are in 0..`largest`. The result is valid
/// for the rest of the builder's enclosing block.
SortedKeys radix_sort(StmtBuilder& builder, const Expr& count, const Expr& largest,
                      const std::function<Expr(const Expr&)>& key_of);

}  // namespace tulle::topi
