#include "stage_traits.h"

#include <algorithm>

namespace tulle::topi {
namespace {

// Counts saturate, since a chain of stages that each read twice would double them.
constexpr int kManyReads = 4;
constexpr int64_t kGreatCost = 1000;
// Computing this much twice costs less than storing it and reading it back.
constexpr int64_t kCheap = 8;
constexpr double kMostRepeatsAtEntries = 7;

bool has(const std::vector<int>& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// Those of a tensor that lies in memory.
StageTraits stored_traits(const Tensor& tensor) {
  StageTraits traits;
  traits.cost = 1;
  traits.adjacent.resize(tensor.rank());
  traits.jumping.assign(tensor.rank(), 1);
  traits.bordered.resize(tensor.rank());
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    if (constant_value(tensor.shape()[axis]) == 1) continue;
    std::swap(traits.adjacent[axis], traits.jumping[axis]);
    break;
  }
  return traits;
}

void add_read(StageTraits& traits, const Read& read, const StageTraits& source) {
  const auto add = [](int& count, int more) { count = std::min(count + more, kManyReads); };
  traits.cost = std::min(traits.cost + source.cost, kGreatCost);
  for (size_t d = 0; d < read.subscripts.size(); ++d) {
    for (const int axis : read.subscripts[d].mentions) {
      const bool steps = has(read.subscripts[d].steps_with, axis);
      add((steps ? traits.adjacent : traits.jumping)[axis], source.adjacent[d]);
      add(traits.jumping[axis], source.jumping[d]);
      if (steps && source.bordered[d]) traits.bordered[axis] = true;
    }
  }
}

/// The axis along which a reduction's vectors cost least per element.
int cheapest_axis(const Operation& op, const StageTraits& traits) {
  constexpr int64_t kLanes = 16;
  constexpr double kMerge = 12;
  const std::vector<Axis> axes = all_axes(op);
  int best = -1;
  double least = 0;
  for (int a = 0; a < static_cast<int>(axes.size()); ++a) {
    const auto lanes = static_cast<double>(std::min(typical_length(axes[a]), kLanes));
    if (lanes < 2 || bounds_another(op, axes[a])) continue;
    const double cost = static_cast<double>(traits.cost) / lanes + traits.jumping[a] +
                        (axes[a].is_reduction() ? kMerge / typical_points(op.reduce_axes()) : 0.05);
    if (best >= 0 && cost > least) continue;
    best = a;
    least = cost;
  }
  return best;
}

}  // namespace

int64_t typical_length(const Axis& axis) {
  return typical_value(axis.end() - axis.begin()).value_or(1024);
}

double typical_points(const std::vector<Axis>& axes) {
  double points = 1;
  for (const Axis& axis : axes)
    points *= static_cast<double>(std::max<int64_t>(typical_length(axis), 1));
  return points;
}

bool is_rectangular(const Axis& axis) { return is_size(axis.begin()) && is_size(axis.end()); }

bool pays_to_inline(const Operation& op, const StageTraits& traits, double evaluations) {
  const double repeats = traits.is_at_entries ? kMostRepeatsAtEntries : 1.25;
  return traits.cost <= kCheap || evaluations <= repeats * typical_points(op.axes());
}

StageTraits traits_of(const Operation& op, bool opaque, const TraitsByOperation& earlier) {
  const std::vector<Axis> axes = all_axes(op);
  StageTraits traits;
  traits.reads = reads_of(op);
  traits.is_elementwise = !opaque && op.reduce_axes().empty() && op.outputs().size() == 1;
  traits.cost = arithmetic_cost(op);
  traits.is_at_entries = op.label().tag == kAtEntriesTag;
  traits.adjacent.resize(axes.size());
  traits.jumping.resize(axes.size());
  for (const Axis& axis : axes) traits.bordered.push_back(compares(op, axis));
  for (const Read& read : traits.reads) {
    const auto found = earlier.find(read.tensor.op().get());
    const bool is_elementwise = found != earlier.end() && found->second.is_elementwise;
    const bool is_inlined =
        is_elementwise && pays_to_inline(read.tensor.op(), found->second, typical_points(axes));
    add_read(traits, read, is_inlined ? found->second : stored_traits(read.tensor));
    traits.is_at_entries |= is_inlined && found->second.is_at_entries;
    traits.follows_reduction |=
        is_elementwise ? found->second.follows_reduction : !read.tensor.op().reduce_axes().empty();
  }
  if (!op.reduce_axes().empty()) {
    traits.lane_axis = cheapest_axis(op, traits);
    return traits;
  }
  for (int a = static_cast<int>(axes.size()) - 1; a >= 0; --a) {
    if (constant_value(axes[a].end()) == 1) continue;
    if (traits.lane_axis < 0) {
      traits.lane_axis = a;
    } else if (traits.jumping[traits.lane_axis] > 0 && traits.jumping[a] <= 1 &&
               traits.adjacent[a] > 0 && traits.transposed_axis < 0) {
      traits.transposed_axis = a;
    }
  }
  return traits;
}

}  // namespace tulle::topi
