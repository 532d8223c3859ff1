#include "lower/gpu/launch.h"

#include <algorithm>
#include <unordered_map>

#include "ir/fold.h"
#include "ir/simplify.h"
#include "ir/verifier.h"
#include "lower/definitions.h"
#include "lower/gpu/converge.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"
#include "tulle/base/target.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::Team;

constexpr int64_t kThreadsPerBlock = 256;
constexpr int64_t kMaxThreadsAlongZ = 64;

class Launcher {
 public:
  Launcher(const te::StageNode& stage, ir::Analyzer& analyzer)
      : stage_(stage), analyzer_(analyzer) {}

  Stmt launch(const Stmt& nest, const te::ScheduleNode& schedule) {
    outer_variables_ = ir::free_names(nest).variables;
    measure(nest);
    for (const auto& other : schedule.stages) fit_reductions(*other);
    check_size();

    ir::Substitution lengths;
    for (int d = 0; d < 3; ++d) lengths[block_length(d)] = block_[d];
    Stmt body = distribute(ir::substitute(nest, lengths), {});
    // The block first, since what it pushes inwards may divide a group of lanes.
    for (const Team team : {Team::kBlock, Team::kLanes}) body = converge(body, team);
    if (involves(body, Team::kLanes)) check_lanes();
    if ((involves(body, Team::kLanes) || involves(body, Team::kBlock)) &&
        ir::any_stmt(body, [](const Stmt& node) { return as<ir::Assert>(node) != nullptr; })) {
      refuse(
          "has barriers, so it cannot check indices as it goes; compute the stage that makes them "
          "at the root");
    }
    return ir::Launch::make(block_, body);
  }

 private:
  /// For each thread axis, whether the statement at hand is spread over it.
  using Spread = std::array<bool, 3>;

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw ScheduleError("bind: the kernel of stage ", stage_.name(), " ", parts...);
  }

  void measure(const Stmt& stmt) {
    if (const auto* loop = as<ir::For>(stmt);
        loop != nullptr && ir::is_thread_loop(loop->loop_kind)) {
      Expr extent = analyzer_.simplify(loop->end() - loop->begin());
      const std::optional<int64_t> bound = analyzer_.upper_bound(extent);
      if (bound && *bound <= Target::kMaxBlockThreads) extent = *bound;
      const auto is_inner = [&](const Expr& node) {
        const auto same = [&](const Expr& outer) { return outer.same_as(node); };
        return as<ir::Variable>(node) != nullptr &&
               std::none_of(outer_variables_.begin(), outer_variables_.end(), same);
      };
      if (extent->reads_memory || ir::any_expr(extent, is_inner)) {
        refuse("binds the loop ", loop->variable,
               " to threads, but its length varies; split it and bind the inner loop");
      }
      Expr& length = block_[ir::dimension_of(loop->loop_kind)];
      length = ir::Analyzer().simplify(max(length, extent));
    }
    ir::map_stmts_with_facts(stmt, analyzer_, [this](const Stmt& child) {
      measure(child);
      return child;
    });
  }

  /// A merge across threads takes in the whole block along its axis.
  void fit_reductions(const te::StageNode& other) {
    if (&root_of(other) != &stage_) return;
    for (const Axis& loop : other.loops) {
      const LoopKind kind = other.options_of(loop).kind;
      if (!loop.is_reduction() || !ir::is_thread_loop(kind)) continue;
      const Expr extent = ir::Analyzer().simplify(max(other.full_extent(loop), 1));
      Expr& length = block_[ir::dimension_of(kind)];
      if (!ir::Analyzer().can_prove(length <= extent) ||
          (reduced_[ir::dimension_of(kind)] && !ir::equal(length, extent))) {
        refuse("has ", length, " threads along ", ir::name_of(kind), ", but the reduction axis ",
               loop, " has ", extent);
      }
      reduced_[ir::dimension_of(kind)] = true;
      length = extent;
    }
  }

  /// A block of symbolic size is checked when it is launched.
  void check_size() const {
    int64_t threads = 1;
    for (const Expr& length : block_)
      threads *=
          std::min<int64_t>(ir::as_integer(length).value_or(1), Target::kMaxBlockThreads + 1);
    if (threads > Target::kMaxBlockThreads ||
        ir::as_integer(block_[2]).value_or(1) > kMaxThreadsAlongZ) {
      refuse("has a block of ", block_[0], " x ", block_[1], " x ", block_[2],
             " threads, which is too large (at most ", Target::kMaxBlockThreads, " in all, and ",
             kMaxThreadsAlongZ, " along z)");
    }
  }

  void check_lanes() const {
    if (!is_lane_group(ir::as_integer(block_[0]).value_or(0))) {
      refuse(
          "has a warp stage, so it needs a power of two up to 32 threads along threadIdx.x, but "
          "has ",
          block_[0]);
    }
  }

  Stmt distribute(const Stmt& stmt, Spread spread) {
    if (const auto* loop = as<ir::For>(stmt);
        loop != nullptr && ir::is_thread_loop(loop->loop_kind)) {
      const int d = ir::dimension_of(loop->loop_kind);
      if (spread[d])
        refuse("binds ", loop->variable, " to ", ir::name_of(loop->loop_kind),
               " inside another loop that is bound to it");
      spread[d] = true;
      const Expr& thread = ir::thread_variable(d);
      const Expr extent = loop->end() - loop->begin();
      // The one value of a loop of one iteration is known to all threads, as TeamScope assumes.
      const Expr value = provably_equal(extent, 1) ? loop->begin() : loop->begin() + thread;
      const Stmt body = distribute(ir::substitute(loop->body(), {{loop->variable, value}}), spread);
      return provably_equal(extent, block_[d]) ? body : ir::If::make(thread < extent, body);
    }
    if (const auto* store = as<ir::Store>(stmt)) return guard(*store, stmt, spread);
    if (const auto* together = as<ir::Together>(stmt)) {
      spread = together->team == Team::kBlock ? Spread{} : Spread{false, spread[1], spread[2]};
    }
    const auto* allocate = as<ir::Allocate>(stmt);
    if (allocate != nullptr && allocate->team == Team::kLanes)
      return distribute(one_per_group(*allocate), spread);
    if (allocate != nullptr) teams_[allocate->buffer.get()] = allocate->team;
    return ir::map_stmts(stmt, [&](const Stmt& child) { return distribute(child, spread); });
  }

  Stmt guard(const ir::Store& store, const Stmt& stmt, const Spread& spread) const {
    const auto team = teams_.find(store.buffer.get());
    if (team != teams_.end() && team->second == Team::kThread) return stmt;
    const std::vector<Expr> subscripts = store.subscripts();
    Expr first = ir::make_bool(true);
    for (int d = 0; d < 3; ++d) {
      const Expr& thread = ir::thread_variable(d);
      const auto mentions = [&](const Expr& subscript) { return ir::uses(subscript, thread); };
      if (!spread[d] && !ir::is_integer(block_[d], 1) &&
          std::none_of(subscripts.begin(), subscripts.end(), mentions)) {
        first = first && thread == 0;
      }
    }
    return ir::is_integer(first, 1) ? stmt : ir::If::make(first, stmt);
  }

  /// Storage of the block with a copy for each group of lanes.
  Stmt one_per_group(const ir::Allocate& allocate) const {
    const Stmt body = ir::rewrite_accesses(allocate.body(), [&](ir::Access& access) {
      if (access.buffer == allocate.buffer) {
        access.subscripts.insert(access.subscripts.begin(),
                                 {ir::thread_variable(2), ir::thread_variable(1)});
      }
    });
    std::vector<Expr> extents = allocate.extents();
    extents.insert(extents.begin(), {block_[2], block_[1]});
    return ir::Allocate::make(allocate.buffer, extents, body, Team::kBlock);
  }

  const te::StageNode& stage_;
  ir::Analyzer& analyzer_;
  std::vector<Expr> outer_variables_;
  std::vector<Expr> block_{1, 1, 1};
  Spread reduced_{};
  std::unordered_map<const ir::Buffer*, Team> teams_;
};

}  // namespace

bool is_lane_group(int64_t threads) {
  return threads <= Target::kWarpSize && ir::next_power_of_two(threads) == threads;
}

const Expr& block_length(int dimension) {
  const auto& lengths = made_once([] {
    return std::vector{ir::Variable::make("blockDim.x"), ir::Variable::make("blockDim.y"),
                       ir::Variable::make("blockDim.z")};
  });
  return lengths.at(dimension);
}

Stmt make_launch(const te::StageNode& stage, const Stmt& nest, const te::ScheduleNode& schedule,
                 ir::Analyzer& analyzer) {
  return Launcher(stage, analyzer).launch(nest, schedule);
}

Stmt launch_parallel_loops(const Stmt& body) {
  if (as<ir::Launch>(body) != nullptr) return body;
  const auto* loop = as<ir::For>(body);
  if (loop == nullptr || loop->loop_kind != LoopKind::kParallel)
    return ir::map_stmts(body, launch_parallel_loops);
  // Bounds that read memory are read once, and not by each thread while the loop may be writing.
  const Expr begin = ir::Variable::make("begin");
  const Expr end = ir::Variable::make("end");
  const Expr first = loop->begin()->reads_memory ? begin : loop->begin();
  const Expr last = loop->end()->reads_memory ? end : loop->end();
  // The variable stays, as the number of the block, because inner loops must have newer ones.
  const Expr& block = loop->variable;
  const Expr value = first + block * kThreadsPerBlock + ir::thread_variable(0);
  const Stmt thread =
      ir::If::make(value < last, ir::substitute(loop->body(), {{loop->variable, value}}));
  const Stmt grid =
      ir::For::make(block, 0, ceil_div(last - first, kThreadsPerBlock), LoopKind::kBlockX, thread);
  return ir::Let::make(
      begin, loop->begin(),
      ir::Let::make(end, loop->end(), ir::Launch::make({kThreadsPerBlock, 1, 1}, grid)));
}

}  // namespace tulle::lowering
