// What a compute would be like if all the element-wise stages before it were inlined.
#pragma once

#include <unordered_map>
#include <vector>

#include "tulle/te/reads.h"

namespace tulle::topi {

/// The length of an axis if its sizes are typical, and 1024 if that says nothing.
int64_t typical_length(const Axis& axis);
/// The product of those lengths, each taken as at least 1.
double typical_points(const std::vector<Axis>& axes);
/// Whether the bounds of an axis are the same at every point.
bool is_rectangular(const Axis& axis);

/// That of a stage which reads a node's features for each entry.
constexpr const char* kAtEntriesTag = "at_entries";

/// An axis is a position in all_axes.
struct StageTraits {
  std::vector<Read> reads;
  bool is_elementwise = false;
  /// Of one point, in additions, with each read as one more.
  int64_t cost = 0;
  /// Whether it reads the result of a reduction.
  bool follows_reduction = false;
  /// Whether it has features for each entry of a pattern, which would take much more memory than
  /// those of the nodes that they are made of.
  bool is_at_entries = false;
  /// For each axis, how many reads move along it to the adjacent element, and how many jump.
  std::vector<int> adjacent;
  std::vector<int> jumping;
  /// For each axis, whether there are borders along it.
  std::vector<bool> bordered;
  /// As in FusedStage.
  int lane_axis = -1;
  int transposed_axis = -1;
};

/// Whether computing an element-wise stage so many times costs less than storing it.
bool pays_to_inline(const Operation& op, const StageTraits& traits, double evaluations);

using TraitsByOperation = std::unordered_map<const te::OperationNode*, StageTraits>;

/// `earlier` has the traits of the computes that `op` reads. An `opaque` one is never inlined.
StageTraits traits_of(const Operation& op, bool opaque, const TraitsByOperation& earlier);

}  // namespace tulle::topi
