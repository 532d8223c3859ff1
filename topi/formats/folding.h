// A fold on one laid-out matrix, as its format defines and schedules it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "schedule/loop_nest.h"
#include "shapes.h"
#include "tulle/topi/layouts.h"

namespace tulle::topi::formats {

using At = const std::vector<Expr>&;

/// A place in a format's values, and the element of the dense operand that it meets.
struct Slot {
  Expr row;
  Expr column;
  Expr value;
  Expr factor;
  /// If defined, the slot is padding where this is false. Its value must then be 0.
  Expr is_stored;
};

/// The operands' ranks and lengths have been checked. Every stage of a fold starts with its batch
/// axes, whose subscripts are called `batch`.
struct Folding : Fold {
  LaidOutMatrix matrix;
  Target target;
  Choices choices;

  int64_t parameter(const char* key) const { return matrix.layout.parameters.at(key); }
  /// That of values and factors.
  DataType type() const { return sum_type(matrix.values.dtype(), dense.dtype()); }
  bool is_product() const { return !term && !reducer; }
  bool is_vector() const { return dense.rank() == batch_axes + 1; }
  /// 1 for a vector.
  Expr width() const;
  /// The length of the dense operand that the columns meet.
  Expr depth() const { return dense.shape()[batch_axes + (dense_transposed ? 1 : 0)]; }

  // For the definition.

  /// What the matrix's column `k` meets for the result's column `j`.
  Expr factor(At batch, const Expr& k, const Expr& j) const {
    return cast(type(), element(batch, k, j));
  }
  /// The same, in the dense operand's own type.
  Expr element(At batch, const Expr& k, const Expr& j) const;
  /// The reduction of the terms of `slot`, for the result's column `j`, where `where` holds.
  Expr reduced(const Slot& slot, At batch, const Expr& j, const std::vector<Axis>& axes,
               const Expr& where = {}) const;
  /// The reduction of results of `reduced`, along axes or of two.
  Expr merged(const Expr& part, const std::vector<Axis>& axes, const Expr& where = {}) const;
  Expr merged_pair(const Expr& a, const Expr& b) const;

  /// The items from one offset to the next, of `count` in all. Where no check bounds the offsets,
  /// clamps do, so that a stage of those items is computed without a test for each.
  Axis between(const Tensor& starts, const Expr& i, const Expr& count, const char* label) const;

  /// A stage of the batch axes and `shape`.
  Tensor stage(const Shape& shape, std::vector<std::string> names, const Label& label,
               const std::function<Expr(At batch, At at)>& value) const;
  /// The subscripts of an element of the result.
  std::vector<Expr> place(At batch, const Expr& row, const Expr& j) const;
  using Total = std::function<Expr(At batch, const Expr& row, const Expr& j)>;
  /// The finished totals of `rows` rows.
  Tensor result(const Expr& rows, const Total& total, SharedNest nest = {}) const;
  /// The same fold under another name and unfinished, for a result that a later stage reads.
  Folding part(const std::string& part_name) const;

  // For the loop nest.

  /// Without the batch axes.
  std::vector<Axis> own(const std::vector<Axis>& axes) const {
    return {axes.begin() + batch_axes, axes.end()};
  }
  /// Of the own loops of a stage that is laid out like the result.
  Axis row_axis(const std::vector<Axis>& loops) const { return loops[result_transposed ? 1 : 0]; }
  Axis column_axis(const std::vector<Axis>& loops) const {
    return loops[result_transposed ? 0 : 1];
  }
  /// Runs the result's outermost own loop on all threads, for all batches. Returns that loop.
  Axis share_out(Stage result, const Axis& task) const;
};

/// What the nests of all formats have in common.
class FoldNest : public LoopNest {
 public:
  FoldNest(Folding folding, std::vector<Tensor> stages)
      : LoopNest(std::move(stages)), folding_(std::move(folding)) {}

  const Folding& folding() const { return folding_; }
  bool serves_scans() const override { return folding_.lag.has_value(); }
  Tensor operand() const override { return folding_.batch_axes == 0 ? folding_.dense : Tensor(); }

 private:
  Folding folding_;
};

}  // namespace tulle::topi::formats
