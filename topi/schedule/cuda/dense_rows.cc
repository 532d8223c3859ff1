#include "schedule/cuda/dense_rows.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "schedule/cuda/threads.h"
#include "schedule/powers_of_two.h"

namespace tulle::topi::cuda {
namespace {

// Enough to occupy a large GPU.
constexpr double kManyThreads = 1 << 17;
// The least work for each thread of a team, and for each thread of a reduction that is cut.
constexpr double kLeastShare = 4;
constexpr double kLeastPart = 16;
constexpr int64_t kMostParts = 1024;
// What members may take of a block's shared memory, and of a lone thread's registers.
constexpr double kSharedBytes = 36 << 10;
constexpr double kPrivateBytes = 256;
constexpr int64_t kMostUnrolled = 32;
// Each later stage repeats the work of inlined members, so past this no more are inlined.
constexpr int64_t kMostRepeatedCost = 96;
// Bounds on a stage with members inlined, well inside the compiler's limits.
constexpr int64_t kMostNodes = 20000;
constexpr int kLongestChain = 64;

std::vector<Axis> joined(std::initializer_list<std::vector<Axis>> lists) {
  std::vector<Axis> all;
  for (const std::vector<Axis>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

bool all_rectangular(const std::vector<Axis>& axes) {
  return std::all_of(axes.begin(), axes.end(), is_rectangular);
}

/// The loops of one stage, by what they are to a row.
struct Loops {
  explicit Loops(const FusedStage& stage) {
    const std::vector<Axis> axes = all_axes(stage.tensor.op());
    for (size_t d = 0; d < axes.size(); ++d) {
      const bool is_row = stage.row_axis_of[d] >= 0;
      if (axes[d].is_reduction()) {
        if (!is_row && static_cast<int>(d) == stage.lane_axis) lane_term = terms.size();
        (is_row ? summed_rows : terms).push_back(axes[d]);
      } else {
        (is_row ? rows : constant_value(axes[d].end()) == 1 ? units : own).push_back(axes[d]);
      }
    }
    shares_terms = !terms.empty() && (own.empty() || (lane_term && summed_rows.empty()));
    if (stage.lane_axis >= 0) put_last(axes[stage.lane_axis]);
    // A short innermost axis alone would leave most of a team idle.
    fuses_terms = shares_terms && terms.size() > 1 && all_rectangular(terms) &&
                  typical_length(terms[shared_term()]) < kBlockThreads;
  }

  size_t shared_term() const { return lane_term.value_or(terms.size() - 1); }

  /// The typical length of what a team shares.
  double width() const {
    if (!shares_terms) return typical_points(own);
    return typical_points(fuses_terms ? terms : std::vector{terms[shared_term()]});
  }

  /// Puts the loops in the order of the lists below, and makes one loop of the terms if that pays.
  void arrange(Stage& stage) {
    stage.reorder(joined({rows, units, summed_rows, own, terms}));
    if (!std::exchange(fuses_terms, false)) return;
    terms = {stage.fuse(terms)};
    lane_term = 0;
  }

  std::vector<Axis> rows;
  /// Outputs of length 1.
  std::vector<Axis> units;
  /// Rows that are reduced over, and which a team therefore takes one after another.
  std::vector<Axis> summed_rows;
  /// The other outputs, and the other reduction axes.
  std::vector<Axis> own;
  std::vector<Axis> terms;
  /// Whether a team shares out the terms, or else the `own` outputs.
  bool shares_terms = false;
  bool fuses_terms = false;
  std::optional<size_t> lane_term;

 private:
  void put_last(const Axis& lane) {
    for (std::vector<Axis>* list : {&rows, &own}) {
      std::stable_partition(list->begin(), list->end(),
                            [&](const Axis& axis) { return !axis.same_as(lane); });
    }
  }
};

/// How a block's threads are divided. Adjacent threads read adjacent elements.
struct Teams {
  /// The threads of a team, and the teams of a block.
  int64_t size = 1;
  int64_t count = kBlockThreads;
  /// Whether adjacent threads are in different teams.
  bool side_by_side = true;

  LoopKind within() const { return side_by_side ? LoopKind::kThreadY : LoopKind::kThreadX; }
  LoopKind between() const { return side_by_side ? LoopKind::kThreadX : LoopKind::kThreadY; }
  bool are_lanes() const { return !side_by_side && size <= Target::kWarpSize; }
};

/// The size of a compute with all element-wise stages before it written out; `kMostNodes` if more.
int64_t written_size(const Operation& op, int depth, int64_t& visits) {
  if (depth > kLongestChain || ++visits > kMostNodes) return kMostNodes;
  int64_t size = node_count(op);
  for (const Read& read : reads_of(op)) {
    const Operation source = read.tensor.op();
    if (size < kMostNodes && source.kind() == Operation::Kind::kCompute &&
        source.reduce_axes().empty()) {
      size += read.copies * written_size(source, depth + 1, visits);
    }
  }
  return std::min(size, kMostNodes);
}

class RowKernel {
 public:
  RowKernel(Schedule& schedule, FusedGroup group) : schedule_(schedule), group_(std::move(group)) {}

  std::vector<FusedStage> run() {
    do {
      choose_teams();
    } while (evict_a_member());
    Loops loops(group_.stage);
    Stage stage = schedule_[group_.result];
    const std::optional<Cut> cut = choose_cut(loops);
    loops.arrange(stage);
    if (cut) {
      const Tensor parts = factor(stage, loops, *cut);
      schedule_kernel(schedule_[parts], loops);
      schedule_merge();
    } else {
      schedule_kernel(stage, loops);
    }
    return evicted_;
  }

  /// Keeps a reduction in one kernel.
  RowKernel& uncut() {
    may_cut_ = false;
    return *this;
  }

 private:
  /// One reduction loop, by its position among them, is split by `factor`.
  struct Cut {
    size_t position;
    Expr factor;
    /// Whether the parts take turns, and so are the inner loop. Rows then have linear subscripts.
    bool interleaves = false;
  };

  std::vector<FusedStage> stages() const {
    std::vector<FusedStage> all = group_.members;
    all.push_back(group_.stage);
    return all;
  }

  /// The row axis along which the stage with the most work reads, if any.
  Axis lane_row() const {
    const std::vector<FusedStage> all = stages();
    const FusedStage& heaviest =
        *std::max_element(all.begin(), all.end(), [](const FusedStage& a, const FusedStage& b) {
          return typical_points(all_axes(a.tensor.op())) < typical_points(all_axes(b.tensor.op()));
        });
    const int row = heaviest.lane_axis < 0 ? -1 : heaviest.row_axis_of[heaviest.lane_axis];
    return row < 0 ? Axis() : all_axes(group_.result.op())[row];
  }

  void choose_teams() {
    if (group_.members.empty()) {
      std::vector<int>& row_of = group_.stage.row_axis_of;
      row_of.assign(all_axes(group_.result.op()).size(), -1);
      std::iota(row_of.begin(), row_of.begin() + group_.result.rank(), 0);
    }
    double width = 1;
    for (const FusedStage& stage : stages()) width = std::max(width, Loops(stage).width());
    const Loops result(group_.stage);
    // With no rows to bind, outputs must go to the threads of a team.
    if (result.rows.empty() && !result.own.empty()) width = std::max(width, 2 * kLeastShare);
    const double rows = typical_points(result.rows);
    const double all_rows = rows * typical_points(result.summed_rows);
    const Axis lane = lane_row();
    teams_.side_by_side = lane.defined() && typical_length(lane) > 1;
    int64_t most = Target::kWarpSize;
    if (teams_.side_by_side) {
      const int64_t abreast = power_of_two_below(2 * rows - 1, Target::kWarpSize);
      most = power_of_two_below(kManyThreads / rows, kBlockThreads / abreast);
    } else if (width >= 8 * kBlockThreads ||
               (width >= kLeastShare * kBlockThreads && all_rows < kMostParts)) {
      most = kBlockThreads;
    }
    teams_.size = power_of_two_below(width / kLeastShare, most);
    teams_.count = kBlockThreads / teams_.size;
    teams_.side_by_side |= teams_.size == 1;
  }

  /// The bytes that a member takes of the memory that limits it, if it can be kept there.
  std::optional<double> footprint(const FusedStage& member) const {
    const Loops loops(member);
    double bytes = 0;
    for (const Tensor& output : member.tensor.op().outputs()) bytes += output.dtype().bytes();
    const bool merges_in_memory = loops.shares_terms && teams_.size > 1 && !teams_.are_lanes();
    const double scratch = merges_in_memory ? bytes * kBlockThreads : 0;
    if (loops.own.empty()) return scratch;
    if (teams_.side_by_side && teams_.size > 1) return std::nullopt;
    for (const Axis& axis : loops.own) {
      const std::optional<int64_t> length = constant_value(axis.end());
      if (!length) return std::nullopt;
      // Rows in shared memory may be padded by one.
      bytes *= static_cast<double>(*length + 1);
    }
    return scratch + bytes * static_cast<double>(teams_.are_lanes() ? teams_.count : 1);
  }

  /// Takes out of the pipeline the last member that does not fit, if there is one.
  bool evict_a_member() {
    std::vector<FusedStage>& members = group_.members;
    // Rows that follow each other in one team cannot be read side by side.
    const Axis lane = lane_row();
    const bool strided = lane.defined() && lane.is_reduction();
    double room = teams_.size == 1 ? kPrivateBytes : kSharedBytes;
    for (auto end = members.end(); end != members.begin(); --end) {
      const std::optional<double> bytes = footprint(end[-1]);
      room -= bytes.value_or(0);
      if (bytes && room >= 0 && !strided) continue;
      const Operation op = end[-1].tensor.op();
      if (op.reduce_axes().empty() && op.body().size() == 1 && may_inline()) {
        schedule_[end[-1].tensor].compute_inline();
        repeated_cost_ += end[-1].cost;
        members.erase(end - 1);
      } else {
        // Its producers would be read outside the kernel.
        evicted_.insert(evicted_.begin(), members.begin(), end);
        members.erase(members.begin(), end);
      }
      return true;
    }
    return false;
  }

  bool may_inline() const {
    if (repeated_cost_ > kMostRepeatedCost) return false;
    const std::vector<FusedStage> all = stages();
    return std::all_of(all.begin(), all.end(), [](const FusedStage& stage) {
      int64_t visits = 0;
      return written_size(stage.tensor.op(), 0, visits) < kMostNodes;
    });
  }

  /// How many parts give enough teams, if there may be `most`.
  int64_t count_parts(const Loops& loops, double most) const {
    const double threads = typical_points(loops.rows) * static_cast<double>(teams_.size);
    return power_of_two_below(std::min(kManyThreads / threads, most), kMostParts);
  }

  /// Cuts the longest reduction loop that members allow, where there are too few teams.
  std::optional<Cut> choose_cut(const Loops& loops) const {
    const std::vector<Axis>& axes = group_.members.empty() ? loops.terms : loops.summed_rows;
    if (!may_cut_ || axes.empty() || !all_rectangular(group_.result.op().reduce_axes()))
      return std::nullopt;
    const auto longest = std::max_element(axes.begin(), axes.end(), [](auto& a, auto& b) {
      return typical_length(a) < typical_length(b);
    });
    if (group_.members.empty()) return cut_terms(loops, longest - axes.begin());
    const int64_t parts = count_parts(loops, typical_points({*longest}) / kLeastPart);
    if (parts < 2) return std::nullopt;
    return Cut{static_cast<size_t>(longest - axes.begin()), parts, true};
  }

  std::optional<Cut> cut_terms(const Loops& loops, size_t longest) const {
    const std::vector<Axis> cut =
        loops.fuses_terms ? loops.terms : std::vector{loops.terms[longest]};
    Expr length = 1;
    for (const Axis& axis : cut) length = length * (axis.end() - axis.begin());
    const double share = typical_points(loops.terms) / static_cast<double>(teams_.size);
    // A length of which nothing is known may be too much for a few teams.
    const bool may_be_long = !typical_value(length) && typical_points(loops.rows) < kBlockThreads;
    const int64_t parts = count_parts(
        loops, may_be_long ? kManyThreads : std::min(share / kLeastPart, typical_points(cut)));
    if (parts < 4) return std::nullopt;
    const int64_t unit = loops.fuses_terms || longest == loops.shared_term() ? teams_.size : 1;
    return Cut{loops.fuses_terms ? 0 : longest, max(ceil_div(length, parts * unit), 1) * unit};
  }

  /// Moves the reduction to a stage whose first axis is the part, and `loops` with it.
  Tensor factor(Stage& stage, Loops& loops, const Cut& cut) {
    const Axis whole = joined({loops.summed_rows, loops.terms})[cut.position];
    const auto [outer, inner] = stage.split(whole, cut.factor);
    Tensor parts = schedule_.rfactor(group_.result, cut.interleaves ? inner : outer)[0];
    const std::vector<Axis>& before = group_.result.op().axes();
    for (std::vector<Axis>* list : {&loops.rows, &loops.units, &loops.own}) {
      for (Axis& axis : *list) {
        const auto same = [&](const Axis& other) { return other.same_as(axis); };
        axis = parts.op()
                   .axes()[std::find_if(before.begin(), before.end(), same) - before.begin() + 1];
      }
    }
    loops.rows.insert(loops.rows.begin(), parts.op().axes()[0]);
    auto next = parts.op().reduce_axes().begin();
    for (std::vector<Axis>* list : {&loops.summed_rows, &loops.terms}) {
      for (Axis& axis : *list) axis = *next++;
    }
    return parts;
  }

  /// The result's stage now reduces over the parts, which is a kernel like any other.
  void schedule_merge() {
    Stage stage = schedule_[group_.result];
    stage.reorder(all_axes(stage.op()));
    FusedGroup merge{stage.op().outputs()[0]};
    merge.stage = {merge.result, merge.result.rank()};
    for (int d = 0; d < merge.result.rank(); ++d) {
      if (typical_length(stage.op().axes()[d]) > 1) merge.stage.lane_axis = d;
    }
    RowKernel(schedule_, merge).uncut().run();
  }

  void schedule_kernel(Stage stage, Loops loops) {
    loops.arrange(stage);
    Axis row;
    if (!loops.rows.empty()) {
      row = stage.fuse(loops.rows);
      Axis block = row;
      if (teams_.count > 1) {
        std::tie(block, row) = stage.split(row, teams_.count, Tail::kGuard);
        stage.bind(row, teams_.between());
      }
      stage.bind(block, LoopKind::kBlockX);
    }
    if (!loops.summed_rows.empty()) row = loops.summed_rows.back();
    share(stage, loops);
    for (const FusedStage& member : group_.members) {
      const FusedStage kept = with_storage(member);
      Stage inner = schedule_[kept.tensor];
      Loops inner_loops(kept);
      inner.compute_at(stage, row);
      for (const Axis& axis : joined({inner_loops.units, inner_loops.own})) inner.cover(axis);
      inner_loops.arrange(inner);
      share(inner, inner_loops);
    }
  }

  /// One value for each row stays in every thread's registers; more go to the team's memory.
  FusedStage with_storage(FusedStage member) {
    if (teams_.size == 1 || Loops(member).own.empty()) return member;
    const Tensor original = member.tensor;
    member.tensor = schedule_.cache_write(original, teams_.are_lanes() ? "warp" : "shared")[0];
    schedule_[original].compute_inline();
    return member;
  }

  /// Deals one row's work out to the threads of its team.
  void share(Stage& stage, const Loops& loops) const {
    if (teams_.size == 1 || (!loops.shares_terms && loops.own.empty())) return;
    const Axis whole =
        loops.shares_terms ? loops.terms[loops.shared_term()] : stage.fuse(loops.own);
    const auto [step, thread] = stage.split(whole, teams_.size, Tail::kGuard);
    stage.bind(thread, teams_.within());
    if (loops.summed_rows.empty() || loops.shares_terms) return;
    // Sums over rows stay in registers if they can.
    Expr length = 1;
    for (const Axis& axis : loops.own) length = length * axis.end();
    if (constant_value(length).value_or(INT64_MAX) <= kMostUnrolled * teams_.size)
      stage.unroll(step);
  }

  Schedule& schedule_;
  FusedGroup group_;
  Teams teams_;
  bool may_cut_ = true;
  int64_t repeated_cost_ = 0;
  std::vector<FusedStage> evicted_;
};

}  // namespace

std::vector<FusedStage> schedule_rows(Schedule& schedule, FusedGroup group) {
  return RowKernel(schedule, std::move(group)).run();
}

}  // namespace tulle::topi::cuda
