// Deciding which stages are stored, and which are computed where they are used.
#pragma once

#include <any>
#include <functional>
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
/// - With `product`: that sparse product or anchor, and its epilogue. The two may be the same.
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
};

/// The note on a compute that brings a loop nest of its own. Like a sparse product, it reads stored
/// tensors only, and takes in the element-wise stages that follow it and read it in place.
struct Anchor {
  /// Those of its producers that `schedule` places.
  std::vector<Tensor> stages;
  /// Schedules group.result, group.product, which is the anchor, and `stages`.
  std::function<void(Schedule&, const FusedGroup&, const Target&)> schedule;
};

/// Null unless `op` is an anchor.
inline const Anchor* as_anchor(const Operation& op) {
  return std::any_cast<Anchor>(&op.label().note);
}

/// Inlines the element-wise stages that are not worth storing, and returns what is left to
/// schedule, producers first. A scan's members are stored, and are products only by kStepTag.
std::vector<FusedGroup> fuse_stages(Schedule& schedule, const std::vector<Tensor>& outputs,
                                    const Target& target);

/// Gives the sums of a group's product a stage of their own, with the width innermost, and returns
/// them. What remains of the group is then one element-wise stage, that of its result.
Tensor separate_sums(Schedule& schedule, const FusedGroup& group);

}  // namespace tulle::topi
