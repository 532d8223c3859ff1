// What a schedule records.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "te/operation.h"
#include "tulle/te/schedule.h"

namespace tulle::te {

/// parent = its begin + outer · (inner's extent) + inner
struct Split {
  Axis parent;
  Axis outer;
  Axis inner;
  /// Exactly one is defined: the extent of `inner`, or that of `outer`.
  Expr factor;
  Expr parts;
  Tail tail = Tail::kAuto;
};

struct Fuse {
  Axis outer;
  Axis inner;
  Axis fused;
};

/// `item` runs over the values of `parent` that fall to `part`.
struct Balance {
  Axis parent;
  Axis part;
  Axis item;
  Expr cost_before;
  Expr parts;
};

/// How some axes were replaced by others.
using Relation = std::variant<Split, Fuse, Balance>;
std::vector<Axis> replaced_by(const Relation& relation);
std::vector<Axis> made_by(const Relation& relation);

/// The arguments of Stage::permute.
struct Permutation {
  Axis axis;
  Tensor order;
  Tensor turns;
};

struct LoopOptions {
  LoopKind kind = LoopKind::kSerial;
  bool partial = false;
  std::vector<std::pair<Tensor, int64_t>> prefetches;

  bool is_default() const { return kind == LoopKind::kSerial && !partial && prefetches.empty(); }
};

enum class Placement : uint8_t { kRoot, kInline, kAttached };
enum class MemoryScope : uint8_t { kGlobal, kShared, kWarp, kLocal };

/// The arguments of Stage::accumulate.
struct Accumulation {
  DataType dtype;
  Summation method;

  bool operator==(const Accumulation& other) const {
    return dtype == other.dtype && method == other.method;
  }
};

/// What Stage::tensor_cores has made of its three loops.
struct TileLoops {
  Axis rows;
  Axis columns;
  Axis terms;
  /// The stage's innermost loops, in this order. A row is 8 · half + lane / 4, a column is
  /// 8 · tile + 2 · (lane % 4) + pair, and a term is 4 · quarter + term.
  Axis lane;
  Axis tile;
  Axis half;
  Axis pair;
  Axis quarter;
  Axis term;
  /// Which factor of the product is the same for all columns.
  int left = 0;

  std::vector<Axis> in_order() const { return {lane, tile, half, pair, quarter, term}; }
};

/// The two 16-bit factors of a float32 sum of their products, or else nothing.
std::vector<Expr> short_factors(const Operation& op);

struct StageNode {
  /// The tensors that the stage fills. They stay the same when `op` is replaced.
  std::vector<Tensor> outputs;
  Operation op;
  bool is_output = false;

  /// The axes that are loops now, outermost first.
  std::vector<Axis> loops;
  std::vector<Relation> relations;
  std::vector<Permutation> permutations;
  std::unordered_map<Expr, LoopOptions, ir::ExprHash, ir::ExprEqual> options;

  Placement placement = Placement::kRoot;
  const StageNode* host = nullptr;
  Axis host_axis;
  /// The dimensions that are computed whole when attached.
  std::vector<int> covered;
  MemoryScope scope = MemoryScope::kGlobal;
  bool double_buffered = false;
  bool streams_stores = false;
  Expr store_predicate;
  std::optional<Accumulation> accumulation;
  std::optional<TileLoops> tiles;

  /// The stages made by `segment` read only what the definition did, and need no checks of their
  /// own.
  bool trusted = false;
  /// A definition that the schedule has rewritten, whose checks are to run before this stage.
  Operation checks_for;

  /// For a cache: the tensor that it copies, and that tensor's axis for each of its own.
  Tensor copy_of;
  std::vector<int> copy_order;

  explicit StageNode(const Operation& definition);

  const std::string& name() const { return op.name(); }
  const LoopOptions& options_of(const Axis& axis) const;
  /// Null if the axis runs in its own order.
  const Permutation* permutation_of(const Axis& axis) const;
  /// The loops that together determine `axis`.
  std::vector<Axis> loops_of(const Axis& axis) const;
  /// The relation that made `axis`, or null for an axis of the definition.
  const Relation* origin_of(const Axis& axis) const;
  /// The axes whose values the range of `axis` depends on.
  std::vector<Axis> dependencies_of(const Axis& axis) const;
  /// The extent of `axis` over the whole domain, in terms of its dependencies.
  Expr full_extent(const Axis& axis) const;

  /// The position of `axis` among the loops. Throws, naming `primitive`, if it is none.
  int loop_position(const Axis& axis, const char* primitive) const;
  /// Replaces the definition and forgets the loop structure.
  void redefine(const Operation& definition);
};

struct ScheduleNode {
  /// Producers before their consumers.
  std::vector<std::unique_ptr<StageNode>> stages;
  /// By original definition, and by every one that has replaced it.
  std::unordered_map<const OperationNode*, StageNode*> by_op;
  /// Keeps the keys of `by_op` from being reused.
  std::vector<Operation> definitions;

  /// Throws ScheduleError if `op` is not in the schedule.
  StageNode& stage_of(const Operation& op) const;
  StageNode& insert(size_t position, const Operation& op);
  void index(const Operation& op, StageNode& stage);
  size_t position_of(const StageNode& stage) const;
  /// Whether `consumer` reads `producer`, directly or through other stages.
  bool depends_on(const StageNode& consumer, const StageNode& producer) const;
};

/// Throws ScheduleError unless `stage` is a compute with no loop scheduled and no stage inside it.
void require_unscheduled(const ScheduleNode& schedule, const StageNode& stage,
                         const char* primitive);
/// Whether the combiner is a plain sum of single values.
bool is_sum(const ir::Combiner& combiner);
/// Makes `stage` compute `values` over the same output axes.
void redefine(ScheduleNode& schedule, StageNode& stage, const std::vector<Expr>& values);
/// The components of a reduction.
std::vector<Expr> reduce_with(const std::shared_ptr<const ir::Combiner>& combiner,
                              const std::vector<Axis>& axes, const std::vector<Expr>& values,
                              const Expr& where);

}  // namespace tulle::te
