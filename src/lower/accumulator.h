// Where a reduction keeps its running values.
#pragma once

#include <optional>
#include <vector>

#include "lower/iteration.h"

namespace tulle::lowering {

/// `stores`, under the stage's store predicate if it has one.
Stmt if_stored(const te::StageNode& stage, const Point& point, const Stmt& stores);

/// The state of one reduction, for the output elements that its inner loops cover.
///
/// If those loops are all vectorized or unrolled, the state is a small array that ends up in
/// registers. Partial reductions, and those across threads, always have such an array. Otherwise
/// the output holds the state.
class Accumulator {
 public:
  /// `loops` are the stage's loops from the outermost reduction loop inwards.
  Accumulator(const te::StageNode& stage, const std::vector<Axis>& loops, Iteration& iteration,
              ir::Analyzer& analyzer);

  /// Initialises the state, runs `updates`, merges partial results and stores the output.
  Stmt around(Point point, const Iteration::Body& updates);

  /// Combines `values` into the state of `point`.
  Stmt update(const Point& point, const std::vector<Expr>& values) const;
  /// Where the state of `point` is, for a reduction of single values.
  ir::Access place_of(const Point& point) const;

 private:
  /// The subscripts of a state, for each of `dimensions_`.
  using Slot = std::vector<Expr>;
  using SlotBody = std::function<Stmt(const Slot&)>;

  Stmt for_each_output(size_t position, const Point& point, const Iteration::Body& body);
  Stmt for_each_partial(size_t dimension, Slot slot, const SlotBody& body) const;
  Stmt initialise_tile(const Point& point);
  Stmt merge(Slot slot) const;
  Stmt merge_threads() const;
  Stmt combine(const ir::Combiner& combiner, const Slot& slot,
               const std::vector<Expr>& values) const;

  Slot slot_of(const Point& point) const;
  std::vector<Expr> element_of(const Point& point) const;
  std::vector<Expr> read(const Slot& slot) const;
  static Stmt write(const std::vector<ir::BufferRef>& buffers, const Slot& slot,
                    const std::vector<Expr>& values);

  const te::StageNode& stage_;
  const ir::Combiner& combiner_;
  /// For partial results. Null if there are none.
  std::shared_ptr<const ir::Combiner> merger_;
  Iteration& iteration_;
  ir::Analyzer& analyzer_;
  std::vector<Axis> output_loops_;
  /// The reduction loops that are bound to threads.
  std::vector<Axis> thread_loops_;
  /// The output loops and partial axes that one thread runs, with the vectorized one last; and the
  /// length of each.
  std::vector<Axis> dimensions_;
  std::vector<Expr> lengths_;
  std::vector<ir::BufferRef> outputs_;
  std::vector<ir::BufferRef> state_;
  /// That of the output, if the state is the parts of a precise number that it gets rounded.
  std::optional<DataType> rounded_type_;
};

}  // namespace tulle::lowering
