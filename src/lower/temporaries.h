// Which of a function's temporaries share memory.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/nodes.h"

namespace tulle::lowering {

/// The product of `extents`, or the largest size if that overflows.
Expr element_count(const std::vector<Expr>& extents);

struct SharedTemporaries {
  /// For an allocation that needs no memory of its own: the buffer of an enclosing one, which is no
  /// longer used when it begins.
  std::unordered_map<const ir::Allocate*, ir::BufferRef> hosts;
  /// For a host whose guests may be larger than it is: the bytes that hold any of them.
  std::unordered_map<const ir::Allocate*, Expr> bytes;
};

/// Considers the allocations that last until the end of `body`, as those of root stages do, and of
/// which `is_planned` holds. Their sizes depend on the arguments alone.
SharedTemporaries share_temporaries(const Stmt& body,
                                    const std::function<bool(const Stmt&)>& is_planned);

}  // namespace tulle::lowering
