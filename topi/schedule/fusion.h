// Deciding which stages are stored, and which are computed where they are used.
#pragma once

#include <vector>

#include "stage_traits.h"
#include "tulle/base/target.h"
#include "tulle/te/schedule.h"

namespace tulle::topi {

/// A compute that has loops of its own. An axis is a position in all_axes(tensor.op()).
struct FusedStage {
  Tensor tensor;
  /// The axis along which it reads or writes adjacent elements, and so the one for vector lanes or
  /// adjacent threads; or -1. For a stage that does not reduce, the last whose length is not 1.
  int lane_axis = -1;
  /// The work of one point, in additions, with all that is inlined into it.
  int64_t cost = 1;
  /// For each axis, the row axis of the group that it moves with, or -1.
  std::vector<int> row_axis_of;
  /// If it does not reduce, and its reads jump along `lane_axis`: one along which they do not.
  int transposed_axis = -1;
  /// Whether it does not reduce, and treats the ends of `lane_axis` apart, as padding does.
  bool has_borders = false;
};

/// One pass over memory, which stores `result`. It is one of three things.
///
/// - With `product`: that stage, which has a LoopNest, and its epilogue. The two may be the same.
/// - With `members`: a row pipeline. A row is a value for each of `row_axes`, which may be output
///   or reduction axes of the result. The work for one row reads only that row of each member, so
///   members are computed inside the loops of the row axes.
/// - Otherwise a single element-wise stage or reduction.
struct FusedGroup {
  Tensor result;
  Tensor product;
  /// That of `result`.
  FusedStage stage;
  /// Producers first. Each is a reduction, or is element-wise and too costly to compute twice.
  std::vector<FusedStage> members;
  /// Ascending positions in all_axes(result.op()).
  std::vector<int> row_axes;
  /// Whether the result is a member of a scan, which may then get no further stages.
  bool is_in_scan = false;
  /// Whether the result is a reduction that must take its terms one by one.
  bool is_serial = false;
  /// The groups that its nest computes inside its own tasks, producers first.
  std::vector<FusedGroup> enclosed = {};
  /// Whether it is one of those, and so has no parallel loop.
  bool is_enclosed = false;
};

/// Inlines the element-wise stages that are not worth storing, and returns what is left to
/// schedule, producers first. A scan's members are stored.
std::vector<FusedGroup> fuse_stages(Schedule& schedule, const std::vector<Tensor>& outputs,
                                    const Target& target);

}  // namespace tulle::topi
