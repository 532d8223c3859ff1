// Searches and intersects runs of increasing coordinates, in loops that are written out.
#pragma once

#include "kernels/loops.h"

namespace tulle::topi {

/// The coordinates `indices[begin]` up to `indices[end]`.
struct Fiber {
  Tensor indices;
  Expr begin;
  Expr end;
};

/// The first position whose coordinate is at least this one, or else the end.
Expr first_from(StmtBuilder& builder, const Fiber& fiber, const Expr& coordinate);
/// Whether the coordinate is at that position.
inline Expr holds(const Fiber& fiber, const Expr& position, const Expr& coordinate) {
  return position < fiber.end && to_index(fiber.indices(position)) == coordinate;
}

/// A workspace for a CPU that has a position of `indices` for each coordinate below `length`. It is
/// never cleared, since the positions of another fiber lie outside the present one.
Tensor new_table(const Frame& frame, const Tensor& indices, const Expr& length);
void note_in(const Frame& frame, const Tensor& table, const Fiber& fiber);

/// Calls `body`, which is written once, with the positions of each coordinate that all the fibers
/// have, in order. If `table` is defined, there are two, and the first has been noted in it.
void for_each_common(const Frame& frame, const std::vector<Fiber>& fibers, const Tensor& table,
                     const std::function<void(const std::vector<Expr>&)>& body);

}  // namespace tulle::topi
