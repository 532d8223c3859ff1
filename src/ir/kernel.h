// What a code generator gets: one statement, and where the names that it uses come from.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/nodes.h"

namespace tulle::ir {

/// On the CPU, an outermost parallel loop or a run of serial code. On a GPU, one Launch.
///
/// The body is final: every access has one subscript, every Allocate one extent, and there is no
/// extern call. On the CPU every loop is serial, and an Allocate whose extent is not a small
/// constant may fail. On a GPU the body is the Launch itself; a loop is serial or a block loop,
/// which must stride by the grid, since that may be of any size; and every Allocate has a constant
/// extent.
struct Kernel {
  struct Scalar {
    Expr variable;
    int32_t slot;
  };
  struct Array {
    BufferRef buffer;
    int32_t slot;
    int32_t alignment;  ///< Of its address, in bytes.
    /// Whether it may be the same memory as another of the arrays, one of the two being written.
    bool aliased;
    /// Whether a CPU stores its vectors past the caches.
    bool streamed = false;
  };

  std::string name;  ///< A C identifier, unique within its function.
  /// On the CPU, the body runs once for each value of this variable in the range that the kernel is
  /// given.
  Expr iteration;
  Stmt body;
  std::vector<Scalar> scalars;
  std::vector<Array> arrays;
  /// The function's message for each Assert in the body. Its holes take the expressions among the
  /// Assert's pieces, in order, as int64; a vector gives its first lane that fails.
  std::unordered_map<const StmtNode*, int32_t> messages;
};

}  // namespace tulle::ir
