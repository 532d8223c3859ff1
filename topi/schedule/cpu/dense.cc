// The loop nests of element-wise stages, reductions and row pipelines.
#include <algorithm>

#include "schedule/cpu/schedules.h"
#include "schedule/powers_of_two.h"
#include "shapes.h"

namespace tulle::topi::cpu {
namespace {

// The additions that make a task worth handing to another thread.
constexpr double kTaskWork = 16384;
// The elements of the rows that pass through a pipeline together, and so stay in the nearest cache.
constexpr double kTilePoints = 2048;
// Fewer tasks than this leave threads idle, so a long reduction is then cut into parts.
constexpr double kFewTasks = 16;
constexpr int64_t kMostParts = 64;

double length_of(const Axis& axis) { return typical_points({axis}); }

/// The work of one point: arithmetic, and about as much as three additions for memory.
double point_work(const FusedStage& stage) { return static_cast<double>(stage.cost) + 3; }

/// The loops of one stage. `loops_` has, for each of its axes, the loop that is left of it.
class Nest {
 public:
  Nest(Stage stage, FusedStage fused, const Target& target)
      : stage_(std::move(stage)),
        fused_(std::move(fused)),
        axes_(all_axes(stage_.op())),
        loops_(axes_),
        lanes_(target.vector_lanes(working_type(fused_.tensor.dtype()))) {}

  Stage& stage() { return stage_; }

  /// Takes the loop of an axis, or of its tiles, out of the nest.
  Axis take(int axis, int64_t tile) {
    if (tile == 1) return std::exchange(loops_[axis], Axis());
    const auto [outer, inner] = stage_.split(loops_[axis], tile, Tail::kGuard);
    loops_[axis] = inner;
    return outer;
  }

  /// Puts `order` outermost, then the loops that are left, with vectors innermost.
  void arrange(std::vector<Axis> order) {
    const int lane_axis = fused_.lane_axis;
    const bool has_lanes = lane_axis >= 0 && loops_[lane_axis].defined();
    const bool in_squares = has_lanes && is_transposed();
    const Tail tail = in_squares ? Tail::kPeel : Tail::kMask;
    Axis line = in_squares ? cut(fused_.transposed_axis, lanes_, tail) : Axis();
    // Lowering cuts a whole row at its borders, and only then into vectors.
    const bool is_whole = fused_.has_borders && !in_squares;
    const Axis lane = !has_lanes ? Axis()
                      : is_whole ? take(lane_axis, 1)
                                 : cut(lane_axis, width(), tail);
    // Between two visits to a sum that lies in memory, the rest of its row goes by.
    const bool sweeps = has_lanes && !axes_[lane_axis].is_reduction() && sweeps_rows();
    if (sweeps && sweeps_several()) line = cut(static_cast<int>(axes_.size()) - 1, 4, Tail::kPeel);
    for (int axis = 0; axis < static_cast<int>(loops_.size()); ++axis) {
      if (loops_[axis].defined() && !(sweeps && axis == lane_axis)) order.push_back(loops_[axis]);
    }
    if (sweeps && loops_[lane_axis].defined()) order.push_back(loops_[lane_axis]);
    if (line.defined()) order.push_back(line);
    if (has_lanes) order.push_back(lane);
    stage_.reorder(order);
    if (line.defined()) stage_.unroll(line);
    if (has_lanes && lane.is_reduction()) stage_.partial_reduce(lane);
    if (has_lanes) stage_.vectorize(lane);
  }

 private:
  /// Whether squares are loaded along one axis and stored along another.
  bool is_transposed() const {
    const int across = fused_.transposed_axis;
    return across >= 0 && loops_[across].defined() && lanes_ <= 16 && fused_.cost <= 16 &&
           typical_length(axes_[across]) >= lanes_;
  }

  /// Short sums stay in registers. Long ones would jump through memory.
  bool sweeps_rows() const {
    return typical_points(stage_.op().reduce_axes()) > 16 &&
           typical_length(axes_[fused_.lane_axis]) > width();
  }

  /// Reading several rows at a time keeps more loads from memory in flight.
  bool sweeps_several() const {
    return loops_.back().defined() && fused_.cost <= 4 && length_of(axes_.back()) >= 32;
  }

  /// Two vectors hide the latency of a math function, and several that of a reduction. Those must
  /// be merged at its end.
  int64_t width() const {
    const Axis& axis = axes_[fused_.lane_axis];
    if (stage_.op().reduce_axes().empty()) {
      const bool is_chain = fused_.cost > 16 && fused_.cost <= 64 && length_of(axis) >= 64;
      return is_chain ? 2 * lanes_ : lanes_;
    }
    if (!is_size(axis.begin())) return std::min<int64_t>(lanes_, 8);
    const double length = length_of(axis);
    const int64_t most = lanes_ * (fused_.cost > 16 ? 2 : 4);
    const int64_t wanted = std::clamp(power_of_two_below(length / 4), lanes_, most);
    if (!axis.is_reduction()) return length <= static_cast<double>(most) ? most : 2 * lanes_;
    return constant_value(axis.end()) ? std::min(wanted, power_of_two_below(length)) : wanted;
  }

  /// Leaves the outer loop in the nest, and returns the inner.
  Axis cut(int axis, int64_t width, Tail tail) {
    // With no outer loop, sums stay in registers.
    if (!axes_[axis].is_reduction() &&
        constant_value(axes_[axis].end()).value_or(INT64_MAX) <= width)
      return std::exchange(loops_[axis], Axis());
    const auto [outer, inner] = stage_.split(loops_[axis], width, tail);
    loops_[axis] = outer;
    return inner;
  }

  Stage stage_;
  FusedStage fused_;
  std::vector<Axis> axes_;
  std::vector<Axis> loops_;
  int64_t lanes_;
};

class GroupScheduler {
 public:
  GroupScheduler(Schedule& schedule, FusedGroup group, const Target& target)
      : schedule_(schedule), group_(std::move(group)), target_(target) {
    for (const Axis& axis : all_axes(group_.result.op())) lengths_.push_back(length_of(axis));
    outputs_ = group_.result.rank();
    add_work(group_.stage);
    for (const FusedStage& member : group_.members) add_work(member);
    rows_ = group_.row_axes;
    if (group_.members.empty()) {
      for (int axis = 0; axis < outputs_; ++axis) rows_.push_back(axis);
    }
    choose_tile();
  }

  void run() {
    const bool is_cut = cut_reduction();
    Nest nest(schedule_[group_.stage.tensor], group_.stage, target_);
    std::vector<Axis> shared;
    std::vector<Axis> serial;
    if (is_cut) shared.push_back(nest.take(0, 1));
    for (const int row : rows_) {
      if (row == tiled_ && tile_ == 0) continue;
      const Axis loop = nest.take(row + (is_cut ? 1 : 0), row == tiled_ ? tile_ : 1);
      (row < outputs_ ? shared : serial).push_back(loop);
    }
    std::vector<Axis> outer = shared;
    outer.insert(outer.end(), serial.begin(), serial.end());
    nest.arrange(outer);
    const Axis innermost = shared.empty() ? Axis() : share(nest.stage(), shared, is_cut);
    for (const FusedStage& member : group_.members) {
      Stage stage = schedule_[member.tensor];
      stage.compute_at(nest.stage(), serial.empty() ? innermost : serial.back());
      Nest(stage, member, target_).arrange({});
    }
  }

 private:
  void add_work(const FusedStage& stage) {
    const double points = typical_points(all_axes(stage.tensor.op()));
    work_ += points * point_work(stage);
    points_ = std::max(points_, points);
  }

  /// Whether a stage's vectors run along a row axis, with more than one element for each row.
  bool runs_along(const FusedStage& stage, int row, double rows) const {
    return stage.lane_axis >= 0 && stage.row_axis_of[stage.lane_axis] == row &&
           typical_points(all_axes(stage.tensor.op())) > rows;
  }

  /// One row axis is cut into tiles of `tile_` rows. A tile of 0 is the whole axis.
  void choose_tile() {
    const int lane = group_.stage.lane_axis;
    if (group_.members.empty()) {
      if (lane < 0 || lane >= outputs_) return;
      const bool reduces = static_cast<int>(lengths_.size()) > outputs_;
      tiled_ = lane;
      tile_ =
          reduces ? 1024 : std::max<int64_t>(power_of_two_below(kTaskWork * points_ / work_), 64);
      if (group_.stage.has_borders) tile_ = std::max<int64_t>(tile_, 4096);
      if (lengths_[lane] <= 2.0 * static_cast<double>(tile_)) tile_ = 0;
      if (group_.stage.transposed_axis < 0) return keep_planes_whole();
      tiled_ = group_.stage.transposed_axis;
      tile_ = 64;
      rows_.erase(std::find(rows_.begin(), rows_.end(), lane));
      return;
    }
    double rows = 1;
    for (const int row : rows_) rows *= lengths_[row];
    tiled_ = rows_.back();
    tile_ = std::min<int64_t>(power_of_two_below(kTilePoints * rows / points_), 256);
    for (const int row : rows_) {
      const auto is_along = [&](const FusedStage& stage) { return runs_along(stage, row, rows); };
      if (std::none_of(group_.members.begin(), group_.members.end(), is_along) &&
          !is_along(group_.stage)) {
        continue;
      }
      tiled_ = row;
      tile_ = std::max<int64_t>(tile_, 64);
    }
  }

  /// The rows of an image are too short to each find their place by divisions.
  void keep_planes_whole() {
    const bool reduces = static_cast<int>(lengths_.size()) > outputs_;
    if (reduces || tile_ != 0 || tiled_ == 0 || lengths_[tiled_] > 256) return;
    if (iterations() >= kFewTasks * lengths_[tiled_ - 1]) rows_.erase(rows_.begin() + tiled_ - 1);
  }

  /// The iterations of the loops that threads may share.
  double iterations() const {
    double count = 1;
    for (const int row : rows_) {
      if (row >= outputs_ || (row == tiled_ && tile_ == 0)) continue;
      count *= std::max(lengths_[row] / static_cast<double>(row == tiled_ ? tile_ : 1), 1.0);
    }
    return count;
  }

  /// Gives a long reduction with few outputs a first stage over parts of one axis. That stage takes
  /// the result's place here, with the part as a new first axis.
  bool cut_reduction() {
    const std::vector<Axis> axes = all_axes(group_.result.op());
    if (group_.is_in_scan || iterations() >= kFewTasks || work_ < 2 * kTaskWork ||
        !std::all_of(axes.begin(), axes.end(), is_rectangular)) {
      return false;
    }
    int longest = -1;
    for (int axis = outputs_; axis < static_cast<int>(axes.size()); ++axis) {
      const bool is_row = std::count(rows_.begin(), rows_.end(), axis) != 0;
      if (!group_.members.empty() && !is_row) continue;
      if (longest < 0 || (lengths_[longest] < kFewTasks && lengths_[axis] > lengths_[longest]))
        longest = axis;
    }
    // Each part writes all the outputs once more.
    const double terms = typical_points(group_.result.op().reduce_axes());
    if (longest < 0 || lengths_[longest] < 2 || terms < 64) return false;

    const double worth_writing = std::clamp(terms / kFewTasks, 32.0, 128.0) / terms;
    const double least = std::max(kTaskWork / work_, worth_writing) * lengths_[longest];
    const int64_t step =
        std::max(power_of_two_below(least), int64_t{longest == group_.stage.lane_axis ? 64 : 1});
    const Expr length = axes[longest].end() - axes[longest].begin();
    Stage total = schedule_[group_.result];
    const Axis part =
        total.split(axes[longest], max(ceil_div(length, kMostParts * step), 1) * step).first;
    const Tensor partial = schedule_.rfactor(group_.result, part)[0];

    FusedStage merge{group_.result};
    for (int axis = 0; axis < outputs_; ++axis) {
      if (lengths_[axis] > 1) merge.lane_axis = axis;
    }
    Nest(total, merge, target_).arrange({});
    group_.stage.tensor = partial;
    if (group_.stage.lane_axis >= 0) ++group_.stage.lane_axis;
    return true;
  }

  /// Deals the iterations of `loops` out to threads, and returns the innermost loop that results.
  Axis share(Stage& stage, const std::vector<Axis>& loops, bool is_cut) const {
    if (group_.is_enclosed) return loops.back();
    const Axis fused = stage.fuse(loops);
    const int64_t together = is_cut ? 1 : power_of_two_below(kTaskWork * iterations() / work_);
    if (together == 1) {
      stage.parallel(fused);
      return fused;
    }
    const auto [task, iteration] = stage.split(fused, together, Tail::kGuard);
    stage.parallel(task);
    return iteration;
  }

  Schedule& schedule_;
  FusedGroup group_;
  const Target& target_;
  /// Typical, for each axis of the result, of which the first `outputs_` do not reduce.
  std::vector<double> lengths_;
  int outputs_ = 0;
  double work_ = 0;
  /// Of the largest stage.
  double points_ = 1;
  /// The axes whose loops are outermost.
  std::vector<int> rows_;
  int tiled_ = -1;
  int64_t tile_ = 0;
};

}  // namespace

void schedule_dense(Schedule& schedule, const FusedGroup& group, const Target& target) {
  GroupScheduler(schedule, group, target).run();
}

}  // namespace tulle::topi::cpu
