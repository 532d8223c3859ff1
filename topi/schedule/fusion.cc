// Stages are placed from the outputs backwards, so that each knows where its readers run.
#include "fusion.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "schedule/tiles.h"
#include "shapes.h"
#include "tulle/te/order.h"
#include "tulle/te/scan.h"
#include "tulle/te/views.h"

namespace tulle::topi {
namespace {

using Key = const te::OperationNode*;

// Bounds on what is inlined into one stage, well inside the compiler's limits.
constexpr int64_t kMostNodes = 4000;
constexpr int kLongestChain = 64;
// Each inlined reshape doubles the length of the subscripts that reach through it.
constexpr int64_t kLongestSubscript = 16;
constexpr int64_t kMostCopiesOfMember = 64;
// Lowering writes an index out again in each check, clamp and mask of the element that it chooses.
constexpr int64_t kCopiesOfIndex = 16;
// A combiner of several values, as of argmax, repeats each in its comparisons.
constexpr int64_t kCopiesInCombiner = 12;

std::vector<int> identity(size_t count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// A stage with loops of its own, which others may be inlined into.
struct Host {
  FusedStage stage;
  size_t group = 0;
  double points = 1;
  int64_t nodes = 0;
  /// Index checks read an element-wise member as if it were inlined: so often, and so deep.
  int64_t copies = 1;
  int depth = 0;
};

/// Where a stage is evaluated or read.
struct Place {
  size_t host = 0;
  /// For each of the stage's axes, the host's axis that it is, or -1.
  std::vector<int> axes;
  /// How often it stands in the host's expression, and behind how many inlined stages.
  int64_t copies = 1;
  int depth = 0;
  /// For each of the stage's axes, how many of the host's its subscript has, written out as a tree.
  /// Empty for the host itself.
  std::vector<int64_t> lengths;
};

/// All that reads one stage.
struct Uses {
  std::vector<Place> places;
  /// Whether something needs it in memory.
  bool must_store = false;
  /// Whether it decides what else is read. A GPU checks indices before a kernel runs, so none may
  /// depend on the kernel's own sums.
  bool steers = false;
};

class Fusion {
 public:
  Fusion(Schedule& schedule, const std::vector<Tensor>& outputs, const Target& target)
      : schedule_(schedule), stages_(schedule.stages()), target_(target) {
    for (const Tensor& output : outputs) uses_of(output).must_store = true;
    find_special_stages();
    for (const Stage& stage : stages_) {
      const Operation& op = stage.op();
      if (op.kind() != Operation::Kind::kCompute) continue;
      const bool opaque = nest_for(op) != nullptr || in_scans_.count(op.get()) != 0;
      traits_.emplace(op.get(), traits_of(op, opaque, traits_));
    }
    find_epilogues(outputs);
  }

  std::vector<FusedGroup> run() {
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) place(*stage);
    for (auto host = hosts_.rbegin(); host != hosts_.rend(); ++host) {
      FusedGroup& group = groups_[host->group];
      for (int& axis : host->stage.row_axis_of) {
        if (std::count(group.row_axes.begin(), group.row_axes.end(), axis) == 0) axis = -1;
      }
      (host->stage.tensor == group.result ? group.stage : group.members.emplace_back()) =
          host->stage;
    }
    return {groups_.rbegin(), groups_.rend()};
  }

 private:
  /// A tensor that is restated has another definition in the schedule.
  Key key_of(const Tensor& tensor) const { return schedule_[tensor].op().get(); }
  Uses& uses_of(const Tensor& tensor) { return uses_[key_of(tensor)]; }

  /// Null unless `op` has a nest that it can use where it stands.
  const LoopNest* nest_for(const Operation& op) const {
    const LoopNest* nest = nest_of(op, target_);
    return nest != nullptr && (in_scans_.count(op.get()) == 0 || nest->serves_scans()) ? nest
                                                                                       : nullptr;
  }

  void find_special_stages() {
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      const Operation& op = stage->op();
      if (op.kind() == Operation::Kind::kScan) {
        for (const Operation& member : members_of_scan(op)) in_scans_.insert(member.get());
      } else if (const LoopNest* nest = nest_for(op)) {
        for (const Tensor& inner : nest->stages()) {
          if (is_part_of(inner, schedule_)) left_alone_.insert(key_of(inner));
        }
      }
    }
  }

  /// Those that could be stored in place of a nest's result, and take no more room.
  void find_epilogues(const std::vector<Tensor>& outputs) {
    std::unordered_map<Key, int> readers;
    for (const Tensor& output : outputs) ++readers[key_of(output)];
    for (const Stage& stage : stages_) {
      for (const Tensor& input : stage.op().inputs()) ++readers[key_of(input)];
    }
    for (const Stage& stage : stages_) {
      const Operation& op = stage.op();
      if (op.kind() != Operation::Kind::kCompute || !traits_.at(op.get()).is_elementwise ||
          left_alone_.count(op.get()) != 0) {
        continue;
      }
      for (const Tensor& input : op.inputs()) {
        const Operation source = schedule_[input].op();
        if ((nest_for(source) != nullptr || epilogues_.count(source.get()) != 0) &&
            readers[source.get()] == 1 && reads_in_place(op, input) &&
            op.outputs()[0].dtype().bytes() <= input.dtype().bytes()) {
          epilogues_.insert(op.get());
        }
      }
    }
  }

  bool reads_in_place(const Operation& op, const Tensor& input) const {
    const Shape& shape = input.shape();
    if (!same_shape(shape, op.outputs()[0].shape())) return false;
    for (const Read& read : traits_.at(op.get()).reads) {
      for (int d = 0; read.tensor == input && d < input.rank(); ++d) {
        if (read.subscripts[d].axis != d && !is_one(shape[d])) return false;
      }
    }
    return true;
  }

  void place(Stage& stage) {
    const Operation op = stage.op();
    if (op.kind() != Operation::Kind::kCompute || left_alone_.count(op.get()) != 0)
      return store_inputs(op);
    if (in_scans_.count(op.get()) != 0) {
      start_group(op);
      groups_.back().is_in_scan = true;
      groups_.back().is_serial = needs_serial_terms(op);
      if (nest_for(op) != nullptr) groups_.back().product = op.outputs()[0];
      return store_inputs(op);
    }
    if (needs_serial_terms(op)) {
      start_group(op);
      groups_.back().is_serial = true;
      return store_inputs(op);
    }
    const Uses& uses = uses_[op.get()];
    if (nest_for(op) != nullptr) {
      const size_t host = is_epilogue(op, uses) ? uses.places[0].host : start_group(op);
      groups_[hosts_[host].group].product = op.outputs()[0];
      return store_inputs(op);
    }
    // The nest stores something in any case, and a sum of residuals would keep all its terms alive.
    const bool ends_nest = uses.places.size() > 1 && epilogues_.count(op.get()) != 0;
    if (!ends_nest && is_worth_inlining(op, uses)) {
      stage.compute_inline();
      for (const Place& place : uses.places) {
        hosts_[place.host].stage.cost += arithmetic_cost(op);
        hosts_[place.host].nodes += place.copies * node_count(op);
      }
      return pass_on(op, uses.places, uses.steers);
    }
    const std::optional<size_t> member = ends_nest ? std::nullopt : join_pipeline(op, uses);
    const size_t host = member ? *member : start_group(op);
    const bool combines_several = !op.reduce_axes().empty() && op.outputs().size() > 1;
    pass_on(op, {{host, identity(all_axes(op).size()), combines_several ? kCopiesInCombiner : 1}},
            false);
  }

  void store_inputs(const Operation& op) {
    for (const Tensor& input : op.inputs()) uses_of(input).must_store = true;
  }

  /// Tells the stages that `op` reads where it is evaluated.
  void pass_on(const Operation& op, const std::vector<Place>& places, bool steers) {
    const bool checks_ahead = target_.is_cuda() && target_.checked;
    for (const Read& read : traits_.at(op.get()).reads) {
      Uses& uses = uses_of(read.tensor);
      uses.must_store |= read.is_bound;
      uses.steers |= steers || (checks_ahead && op.is_steered_by(read.tensor));
      const bool is_index = read.tensor.dtype().is_integer() && op.is_steered_by(read.tensor);
      const int64_t copies = read.copies * (is_index ? kCopiesOfIndex : 1);
      for (const Place& reader : places) {
        Place place{reader.host, {}, reader.copies * copies, reader.depth + 1};
        for (const Subscript& subscript : read.subscripts) {
          place.axes.push_back(subscript.axis < 0 ? -1 : reader.axes[subscript.axis]);
          int64_t& length = place.lengths.emplace_back(0);
          for (const int axis : subscript.leaves)
            length += reader.lengths.empty() ? 1 : reader.lengths[axis];
        }
        add_place(uses, read.tensor, place);
      }
    }
  }

  /// Reads of the same element are one place. Subscripts that are no axes may differ.
  static void add_place(Uses& uses, const Tensor& tensor, Place place) {
    bool is_known = true;
    for (size_t d = 0; d < place.axes.size(); ++d) {
      if (constant_value(tensor.shape()[d]) == 1) {
        place.axes[d] = -1;
      } else if (place.axes[d] < 0) {
        is_known = false;
      }
    }
    for (Place& other : uses.places) {
      if (!is_known || other.host != place.host || other.axes != place.axes) continue;
      other.copies += place.copies;
      other.depth = std::max(other.depth, place.depth);
      return;
    }
    uses.places.push_back(std::move(place));
  }

  size_t add_host(const Operation& op, size_t group, std::vector<int> row_axis_of) {
    const StageTraits& traits = traits_.at(op.get());
    FusedStage stage{op.outputs()[0], traits.lane_axis, arithmetic_cost(op) + 1,
                     std::move(row_axis_of), traits.transposed_axis};
    // What is packed on the way comes in squares, however many other reads there are.
    if (lies_in_tiles(op) && op.reduce_axes().empty())
      stage.transposed_axis = traits.jumping.back() > 0 ? stage.tensor.rank() - 2 : -1;
    stage.has_borders =
        op.reduce_axes().empty() && traits.lane_axis >= 0 && traits.bordered[traits.lane_axis];
    hosts_.push_back({stage, group, typical_points(all_axes(op)), node_count(op)});
    return hosts_.size() - 1;
  }

  size_t start_group(const Operation& op) {
    groups_.emplace_back().result = op.outputs()[0];
    return add_host(op, groups_.size() - 1, identity(all_axes(op).size()));
  }

  /// One loop nest serves one product, whose tiles the epilogue must read in place.
  bool is_epilogue(const Operation& product, const Uses& uses) const {
    if (uses.must_store || uses.steers || uses.places.size() != 1) return false;
    const Place& place = uses.places[0];
    const FusedGroup& group = groups_[hosts_[place.host].group];
    const Shape& shape = product.outputs()[0].shape();
    if (group.product.defined() || !group.row_axes.empty() ||
        !traits_.at(group.result.op().get()).is_elementwise ||
        !std::equal(shape.begin(), shape.end(), group.result.shape().begin(),
                    group.result.shape().end(), provably_equal)) {
      return false;
    }
    for (size_t d = 0; d < shape.size(); ++d) {
      if (place.axes[d] != static_cast<int>(d) && constant_value(shape[d]) != 1) return false;
    }
    return true;
  }

  bool is_worth_inlining(const Operation& op, const Uses& uses) const {
    const StageTraits& traits = traits_.at(op.get());
    if (uses.must_store || !traits.is_elementwise) return false;
    double evaluations = 0;
    int64_t added = 0;
    for (const Place& place : uses.places) added += place.copies * node_count(op);
    for (const Place& place : uses.places) {
      const Host& host = hosts_[place.host];
      if (host.nodes + added > kMostNodes || place.depth > kLongestChain) return false;
      // What follows reductions along its rows shares a pass with them, and is packed afterwards.
      if (traits.follows_reduction && lies_in_tiles(host.stage.tensor.op()) && !lies_in_tiles(op) &&
          !is_view(op.outputs()[0])) {
        return false;
      }
      for (const int64_t length : place.lengths) {
        if (length > kLongestSubscript) return false;
      }
      evaluations += host.points;
    }
    return pays_to_inline(op, traits, evaluations);
  }

  /// For each axis of `op`, the axis of its readers' group that it always is, or -1.
  std::vector<int> axes_in_group(const Operation& op, const Uses& uses) const {
    std::vector<int> axes(all_axes(op).size(), -1);
    const std::vector<Axis> outer =
        all_axes(groups_[hosts_[uses.places[0].host].group].result.op());
    for (size_t d = 0; d < op.axes().size(); ++d) {
      const auto in_group = [&](const Place& place) {
        return place.axes[d] < 0 ? -1 : hosts_[place.host].stage.row_axis_of[place.axes[d]];
      };
      const int axis = in_group(uses.places[0]);
      if (axis >= 0 && is_rectangular(outer[axis]) &&
          std::count(axes.begin(), axes.end(), axis) == 0 &&
          std::all_of(uses.places.begin(), uses.places.end(),
                      [&](const Place& place) { return in_group(place) == axis; })) {
        axes[d] = axis;
      }
    }
    return axes;
  }

  /// Makes `op` a member of the group that holds all its readers, if it can be and that pays.
  std::optional<size_t> join_pipeline(const Operation& op, const Uses& uses) {
    if (uses.must_store || uses.steers || uses.places.empty()) return std::nullopt;
    const size_t number = hosts_[uses.places[0].host].group;
    FusedGroup& group = groups_[number];
    if (group.product.defined() ||
        std::any_of(uses.places.begin(), uses.places.end(),
                    [&](const Place& place) { return hosts_[place.host].group != number; })) {
      return std::nullopt;
    }
    int64_t copies = op.reduce_axes().empty() ? 0 : 1;
    int depth = 0;
    for (const Place& place : uses.places) {
      if (!op.reduce_axes().empty()) break;
      copies += place.copies * hosts_[place.host].copies;
      depth = std::max(depth, place.depth + hosts_[place.host].depth);
    }
    if (copies > kMostCopiesOfMember || depth > kLongestChain) return std::nullopt;
    const std::vector<int> axes = axes_in_group(op, uses);
    std::vector<int> rows;
    std::copy_if(axes.begin(), axes.end(), std::back_inserter(rows), [](int a) { return a >= 0; });
    std::sort(rows.begin(), rows.end());
    // In tiles a row is a token. Otherwise the first member decides what it is.
    if (lies_in_tiles(group.result.op())) {
      const std::vector<int> token{0, group.result.rank() - 1};
      if (!lies_in_tiles(op) || axes[0] != token[0] || axes[op.axes().size() - 1] != token[1] ||
          (group.row_axes.empty() && !has_reduction_behind(op))) {
        return std::nullopt;
      }
      group.row_axes = token;
    }
    if (group.row_axes.empty() && starts_pipeline(op, axes, rows, group)) group.row_axes = rows;
    if (group.row_axes.empty() ||
        !std::includes(rows.begin(), rows.end(), group.row_axes.begin(), group.row_axes.end())) {
      return std::nullopt;
    }
    const size_t host = add_host(op, number, axes);
    hosts_[host].copies = copies;
    hosts_[host].depth = depth;
    return host;
  }

  bool has_reduction_behind(const Operation& op) const {
    return !op.reduce_axes().empty() || traits_.at(op.get()).follows_reduction;
  }

  /// Whether rows give enough tasks, and stay in cache from one stage to the next.
  bool starts_pipeline(const Operation& op, const std::vector<int>& axes,
                       const std::vector<int>& rows, const FusedGroup& group) const {
    const StageTraits& traits = traits_.at(op.get());
    // Anything else is better stored, which leaves its reader free to be a product's epilogue.
    if (rows.empty() || !has_reduction_behind(op)) return false;
    const std::vector<Axis> outer = all_axes(group.result.op());
    if (!std::all_of(outer.begin(), outer.end(), is_rectangular) &&
        outer[rows.back()].is_reduction()) {
      return false;
    }
    const int lane_row = traits.lane_axis < 0 ? -1 : axes[traits.lane_axis];
    std::vector<Axis> all_rows;
    std::vector<Axis> apart;
    for (const int row : rows) {
      all_rows.push_back(outer[row]);
      if (row != lane_row) apart.push_back(outer[row]);
    }
    if (typical_points(apart) >= (target_.is_cuda() ? 128 : 16)) return true;
    const double row_length = typical_points(all_axes(op)) / typical_points(all_rows);
    const bool is_read_again = typical_points(outer) > typical_points(all_rows);
    if (lane_row < 0) return row_length <= 16384;
    // The rows are columns in memory. Their reduction may itself be a pipeline along the others.
    if (op.reduce_axes().empty()) return is_read_again && lane_row != host_lane(group);
    return is_read_again ? row_length <= 512 : row_length <= 64 && !traits.follows_reduction;
  }

  int host_lane(const FusedGroup& group) const {
    return traits_.at(group.result.op().get()).lane_axis;
  }

  const Schedule& schedule_;
  std::vector<Stage> stages_;
  const Target& target_;
  TraitsByOperation traits_;
  std::unordered_set<Key> in_scans_;
  std::unordered_set<Key> left_alone_;
  std::unordered_set<Key> epilogues_;
  std::unordered_map<Key, Uses> uses_;
  std::vector<Host> hosts_;
  /// Consumers first.
  std::vector<FusedGroup> groups_;
};

}  // namespace

std::vector<FusedGroup> fuse_stages(Schedule& schedule, const std::vector<Tensor>& outputs,
                                    const Target& target) {
  return Fusion(schedule, outputs, target).run();
}

}  // namespace tulle::topi
