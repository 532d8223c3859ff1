// The stages of a dense matrix product, as its schedules see them.
#pragma once

#include "schedule/loop_nest.h"
#include "tulle/te/restate.h"

namespace tulle::topi {

/// One operand's elements, [batch..., rows, depth] or [batch..., depth, columns].
struct ContractionOperand {
  Tensor tensor;
  /// Whether it only repeats elements that are in memory, with strides.
  bool is_copy = false;
  /// Whether those that are adjacent in memory run down its columns, rather than along its rows.
  bool is_transposed = false;
  /// If they lie in panels of so many columns, each with all the rows; and else 0.
  int64_t panel = 0;
};

/// The stage sums left[..., i, k] * right[..., k, j]. Its axes end with i and j, and the others
/// are independent products.
class ContractionNest final : public LoopNest {
 public:
  /// The stage's element `at`, for these operands or larger ones.
  using Element =
      std::function<Expr(const Tensor& left, const Tensor& right, const std::vector<Expr>& at)>;

  ContractionNest(const ContractionOperand& left, const ContractionOperand& right, Element element)
      : LoopNest({left.tensor, right.tensor}),
        left(left),
        right(right),
        element(std::move(element)) {}

  Tensor place(const Placing& placing) const override;

  ContractionOperand left;
  ContractionOperand right;
  Element element;
};

namespace cpu {
/// The width of the panels in which a product reads its right operand in place.
int64_t contraction_panel(DataType type, const Target& target);

/// `sums` is the product's work.
void schedule_contraction(const Placing& placing, Stage sums, const ContractionNest& operands);

/// Finds a product, a pass over its rows and a product of that, as in attention, and encloses the
/// first two in the third.
void enclose_row_blocks(const Schedule& schedule, std::vector<FusedGroup>& groups,
                        const std::vector<Tensor>& outputs, const Target& target);
}  // namespace cpu

namespace cuda {
/// Each product that may end inside a block's tile, as a part of one that does not.
Restatements in_whole_tiles(const Schedule& schedule);

/// `sums` is the product's work, and `result` its epilogue.
void schedule_contraction(Schedule& schedule, Stage result, Stage sums,
                          const ContractionNest& operands);
}  // namespace cuda

}  // namespace tulle::topi
