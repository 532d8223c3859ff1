// An order in which the rows of a triangle can be worked on, many at a time where that pays.
#pragma once

#include <vector>

#include "kernels/loops.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::solvers {

/// It depends on the pattern alone. The arrays are on the matrix's device, in its index type.
struct Levels {
  /// A run of `order`. Unless it is wide, its rows are taken one by one.
  struct Stage {
    int64_t first;
    int64_t count;
    bool is_wide;
  };

  /// The rows, each after those in whose columns the triangle has an entry.
  runtime::NDArray order;
  std::vector<Stage> stages;
  /// The triangle without its diagonal, as CSR whose rows are in that order. In place of values it
  /// has the positions of the matrix's.
  runtime::NDArray offsets;
  runtime::NDArray columns;
  runtime::NDArray sources;
  /// The position of each row's diagonal entry, or -1: by row, and in that order.
  runtime::NDArray diagonal;
  runtime::NDArray ordered_diagonal;
  /// Whether every row has one, and whether the other triangle has no entry.
  bool has_diagonal;
  bool is_triangular;

  /// Declares the last sizes of a kernel that calls for_each_row.
  static void declare(Loops& loops) { loops.size("first", 0).size("count", 0).size("each", 0); }
  /// Calls that kernel for each stage. On a CPU it has at most `threads` tasks.
  void run(const runtime::Function& kernel, std::vector<runtime::Value> arguments,
           int64_t threads) const;
};

/// Made once, and kept with the pattern.
const Levels& levels_of(const SparseMatrix& a, bool is_lower);

/// Calls `body(task, at)` for each position `at` of the stage's rows in Levels::order.
void for_each_row(const Frame& frame, const std::function<void(const Expr&, const Expr&)>& body);

}  // namespace tulle::topi::solvers
