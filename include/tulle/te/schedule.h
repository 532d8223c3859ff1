// Schedules: how a definition's loops are ordered, stored and run. docs/schedules.md shows each
// primitive's loops before and after. A primitive that throws leaves the schedule as it was.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

namespace te {
struct StageNode;
struct ScheduleNode;
}  // namespace te

/// What a split does with the last chunk when the factor does not divide the extent. All are
/// legal everywhere and none touches an element outside the extent.
enum class Tail : uint8_t {
  /// kMask if the inner axis ends up vectorized or unrolled, else kGuard.
  kAuto,
  /// One copy of the body, bounded in every chunk. The least code, but vectors are always masked.
  kGuard,
  /// Full chunks without bounds, then a second copy of the body. A tail whose length is known
  /// when compiling gets narrower vectors; any other runs one element at a time.
  kPeel,
  /// As kPeel, but a tail of unknown length stays vectorized, under a mask.
  kMask,
  /// As kMask, but a tail of unknown length first runs in pieces of a half, a quarter and so on,
  /// down to one vector. A wide tile then costs what its width does, for one more copy per piece.
  kHalve,
};

/// How Stage::accumulate keeps a sum.
enum class Summation : uint8_t {
  /// As one value of the given type.
  kWidened,
  /// As two: the sum, and the rounding errors of its additions and products.
  kCompensated,
};

/// The loops of one operation.
class Stage {
 public:
  Stage(std::shared_ptr<te::ScheduleNode> schedule, te::StageNode* node)
      : schedule_(std::move(schedule)), node_(node) {}

  /// What the stage computes now, after any cache_read, cache_write or rfactor.
  const Operation& op() const;
  /// The current loops, outermost first.
  const std::vector<Axis>& loops() const;

  /// Returns {outer, inner}; the inner loop has `factor` iterations.
  std::pair<Axis, Axis> split(const Axis& axis, const Expr& factor, Tail tail = Tail::kAuto);
  /// Returns {outer, inner}; the outer loop has `parts` iterations.
  std::pair<Axis, Axis> split_into(const Axis& axis, const Expr& parts);
  /// Returns {x outer, y outer, x inner, y inner}, which is also their order.
  std::array<Axis, 4> tile(const Axis& x, const Axis& y, const Expr& x_factor,
                           const Expr& y_factor);
  /// Makes one loop of adjacent ones.
  Axis fuse(const std::vector<Axis>& axes);
  /// Returns {part, item}: `parts` contiguous ranges of about equal cost. `cost_before` is the cost
  /// of all iterations before `axis`, as an expression of it, such as `indptr(i) + 2 * i`. It is
  /// also evaluated one past the last iteration. `parts` defaults to four per thread.
  std::pair<Axis, Axis> balance(const Axis& axis, const Expr& cost_before, const Expr& parts = {});
  /// Turn k of an output axis computes the element `order[k]`. Splits and `balance` count turns.
  /// `turns` is the inverse of `order`, and a read of it at the axis costs nothing. Both are
  /// integer placeholders as long as the axis. For a stage at the root, on a CPU.
  Stage& permute(const Axis& axis, const Tensor& order, const Tensor& turns);

  /// Puts `axes` in this order, in the places that they take now.
  Stage& reorder(const std::vector<Axis>& axes);
  Stage& vectorize(const Axis& axis);
  Stage& unroll(const Axis& axis);
  Stage& parallel(const Axis& axis);
  /// Gives each iteration of a reduction axis of constant extent its own accumulator; a fixed tree
  /// merges them. The axis can then be vectorized.
  Stage& partial_reduce(const Axis& axis);
  /// Does a floating stage's sum, additions and products in `dtype`, which is float32 or float64,
  /// and rounds the result once. That holds where lanes, threads and segments merge, and for the
  /// stages that later primitives split off. If all its readers accumulate in the same way, they
  /// get the result unrounded.
  Stage& accumulate(DataType dtype, Summation method);
  /// Spreads a loop over the blocks or threads of a GPU; `where` is one of those kinds. A reduction
  /// axis of constant extent may go to threads, which then merge their results, each getting the
  /// total: by shuffles within a warp, and otherwise through shared memory.
  Stage& bind(const Axis& axis, LoopKind where);
  /// Runs the three innermost loops of a float32 sum on a warp's tensor cores, and so takes
  /// threadIdx.x. The term is a product of two float16 or two bfloat16 values, each cast to
  /// float32, of which one does not depend on `columns` and the other not on `rows`. `rows` and
  /// `terms` have 16 iterations, and `columns` a multiple of 8, without tails.
  Stage& tensor_cores(const Axis& rows, const Axis& columns, const Axis& terms);
  /// Stores the stage's result only where `predicate`, of thread_index and its output axes, holds.
  Stage& set_store_predicate(const Expr& predicate);
  /// For a shared stage computed at a serial loop: fills a second copy for the next iteration while
  /// this one is read, which saves a barrier.
  Stage& double_buffer();
  /// In each iteration of `axis`, asks for what iteration `axis + distance` reads of `tensor`.
  Stage& prefetch(const Tensor& tensor, const Axis& axis, int64_t distance);
  /// Stores whole, aligned vectors past a CPU's caches, without reading their lines first.
  Stage& stream_stores();

  /// Computes, in each iteration of the consumer's `axis`, just what that iteration reads.
  Stage& compute_at(const Stage& consumer, const Axis& axis);
  /// With compute_at: computes the whole of an output axis, however little of it is read. Its
  /// extent is then the same everywhere, so the stage needs no tail.
  Stage& cover(const Axis& axis);
  Stage& compute_inline();
  Stage& compute_root();

  bool operator==(const Stage& other) const { return node_ == other.node_; }

 private:
  std::shared_ptr<te::ScheduleNode> schedule_;
  te::StageNode* node_;
};

class Schedule {
 public:
  /// Every stage starts at the root, with serial loops in the order of its definition.
  explicit Schedule(const std::vector<Operation>& outputs);

  Stage operator[](const Operation& op) const;
  Stage operator[](const Tensor& tensor) const { return (*this)[tensor.op()]; }
  /// Producers before their consumers.
  std::vector<Stage> stages() const;

  /// Makes `readers` read a copy of `tensor`, and returns the copy. Its axis d is axis `order[d]`
  /// of `tensor`; an empty order keeps the layout. `scope` is "global", "shared", "warp" or
  /// "local". On a GPU, a shared stage serves a whole block and a warp stage the threads that
  /// differ only in threadIdx.x; barriers are inserted.
  Tensor cache_read(const Tensor& tensor, const std::string& scope,
                    const std::vector<Operation>& readers, const std::vector<int>& order = {});
  /// Moves the work of the stage that makes `tensor` to a new one, laid out by `order`, and leaves
  /// a copy in its place. Returns the new stage's outputs.
  std::vector<Tensor> cache_write(const Tensor& tensor, const std::string& scope,
                                  const std::vector<int>& order = {});
  /// Moves the reduction to a new stage in which `axis` is an output axis, at `position`, and
  /// leaves the reduction over that axis in its place. Returns the new stage's outputs.
  std::vector<Tensor> rfactor(const Tensor& tensor, const Axis& axis, int position = 0);

  /// Bounds the work of one row of a reduction from one offset to the next. Positions are cut into
  /// segments of `length`. A row keeps its entries up to the end of its second segment; each later
  /// segment is summed by a new stage, [segments, the other axes...], and the row adds those sums
  /// in order. Returns that stage's outputs. The row's stage then has two reduction axes: one of
  /// extent 2, to be unrolled, and the ragged one.
  std::vector<Tensor> segment(const Tensor& tensor, int64_t length);

  const te::ScheduleNode& node() const { return *node_; }

 private:
  std::shared_ptr<te::ScheduleNode> node_;
};

}  // namespace tulle
