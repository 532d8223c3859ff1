// The passes between the scheduled loop nest and code generation, in the order in which they run.
// `known` holds what is true on entry to the function.
#pragma once

#include "ir/analyzer.h"
#include "lower/signature.h"
#include "tulle/base/target.h"

namespace tulle::lowering {

/// Replaces a loop whose body stores only where its variable equals some value by that one
/// iteration. A reduction with the condition `output axis == loaded index` so becomes a scatter.
Stmt collapse_selective_loops(const Stmt& body);

/// Gives every access one subscript. Allocations keep their extents, so that whoever makes them can
/// see the product overflow.
Stmt flatten_storage(const Stmt& body, const Signature& signature);

/// Replaces each unrolled loop by copies of its body, guarded if only a bound of the extent is
/// known. Throws ScheduleError if there is no such bound, or if the copies would be too many.
Stmt unroll_loops(const Stmt& body, ir::Analyzer known);

/// Cuts a vectorized loop where a comparison of its variable with a size turns, as at the border of
/// a padded row. The parts then need no masks for it, and their clamped subscripts are adjacent.
Stmt separate_borders(const Stmt& body, ir::Analyzer known);

/// Names what the arm of a select reads or computes, if the store evaluates that anyway. An arm is
/// otherwise evaluated on its own, under a branch or mask, which copies all that it shares.
Stmt share_between_arms(const Stmt& body);

/// Replaces each vectorized loop by operations on the target's vectors: unrolled if the loop is
/// short, and masked where it may end within a vector. Needs flat storage. Throws ScheduleError for
/// a loop that cannot be vectorized; it never falls back to scalar code.
Stmt vectorize_loops(const Stmt& body, const Target& target, ir::Analyzer known);

/// Where adjacent stores gather the columns of a block, loads its rows and transposes them in
/// registers. Needs unrolled and vectorized loops.
Stmt transpose_gathers(const Stmt& body);

/// Where the processor has no masked load for a type, and would branch for each lane, loads the
/// whole vector if it lies inside its array. Needs vectorized loops.
Stmt unmask_loads(const Stmt& body, const Signature& signature, const Target& target);

}  // namespace tulle::lowering
