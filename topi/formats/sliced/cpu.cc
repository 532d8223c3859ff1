// The loop nest of the format "sliced".
#include "formats/sliced/sliced.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::formats::slice_format {
namespace {

/// The stage's last axis becomes one vector, inside any reduction.
Stage across_lanes(Stage stage) {
  const Axis lane = stage.op().axes().back();
  std::vector<Axis> order = stage.op().reduce_axes();
  order.push_back(lane);
  return stage.cover(lane).reorder(order).vectorize(lane);
}

class SliceNest final : public FoldNest {
 public:
  SliceNest(const Folding& folding, std::vector<Tensor> all, Stages stages)
      : FoldNest(folding, std::move(all)), stages_(std::move(stages)) {}

  bool suits(const Target& target) const override { return !target.is_cuda(); }

  Tensor place(const Placing& placing) const override {
    const Folding& fold = folding();
    read_choices(overriding(placing.choices, fold.choices), {});
    const Schedule& schedule = placing.schedule;
    const Tensor& work = fold.matrix.structure[kWork];
    Stage result = placing.result();
    const std::vector<Axis> axes = fold.own(result.loops());
    const auto [window, rows] =
        result.split(fold.row_axis(axes), fold.parameter("window"), Tail::kGuard);
    const auto [group, row] = result.split(rows, fold.parameter("lanes"), Tail::kMask);
    // More parts than threads, since cache misses make equal work take unequal time.
    const Expr threads = cpu::threads_for(
        (fold.matrix.values.shape()[0] * 4 + (work.shape()[0] - 1) * 16) * fold.width());
    const auto [part, item] =
        result.balance(window, work(window), select(threads == 1, 1, 4 * threads));
    // A wider operand is taken one column at a time.
    const Axis column = axes.size() == 1 ? item : fold.column_axis(axes);
    if (axes.size() == 2) result.reorder({part, item, column, group, row});
    fold.share_out(result.vectorize(row), part);

    Stage window_sums = across_lanes(schedule[stages_.window_sums]).compute_at(result, column);
    const std::vector<Axis> pieces = window_sums.op().reduce_axes();
    window_sums.unroll(pieces[1]);
    const Stage slice_sums =
        across_lanes(schedule[stages_.slice_sums]).compute_at(window_sums, pieces[0]);
    across_lanes(schedule[stages_.factors])
        .compute_at(slice_sums, slice_sums.op().reduce_axes()[0]);
    if (stages_.diagonal_sums.defined())
      across_lanes(schedule[stages_.diagonal_sums]).compute_at(result, group);
    return {};
  }

 private:
  Stages stages_;
};

}  // namespace

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages) {
  std::vector<Tensor> all{stages.factors, stages.slice_sums, stages.window_sums};
  if (stages.diagonal_sums.defined()) all.push_back(stages.diagonal_sums);
  return std::make_shared<SliceNest>(folding, all, stages);
}

}  // namespace tulle::topi::formats::slice_format
