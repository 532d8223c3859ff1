// The loop nest of the format "spans".
#include "formats/spans/spans.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::formats::span_format {
namespace {

// A model's weights come from memory, which the processor's own prefetcher does not keep busy.
constexpr int64_t kStepsAhead = 6;

class SpanNest final : public FoldNest {
 public:
  SpanNest(const Folding& folding, const Stages& stages)
      : FoldNest(folding, {stages.packed, stages.spans, stages.factors, stages.sums}),
        stages_(stages) {}

  bool suits(const Target& target) const override { return !target.is_cuda(); }

  Tensor place(const Placing& placing) const override {
    const Folding& fold = folding();
    read_choices(overriding(placing.choices, fold.choices), {});
    const int64_t lanes = fold.parameter("lanes");
    const int64_t window_rows = fold.parameter("window");
    Stage result = placing.result();
    const std::vector<Axis> axes = fold.own(result.loops());
    const auto [window, rows] = result.split(fold.row_axis(axes), window_rows, Tail::kGuard);
    const auto [group, row] = result.split(rows, lanes, Tail::kMask);
    // Counting to a window's middle gives it to the thread in whose share most of it lies.
    const Tensor& starts = fold.matrix.structure[kStarts];
    const int64_t slices = window_rows / lanes;
    const Expr middle = min(window * slices + min(window, 1) * (slices / 2), starts.shape()[0] - 1);
    const Expr threads = cpu::threads_for(fold.matrix.values.shape()[0] * 4 * fold.width());
    const auto [part, item] = result.balance(window, to_index(starts(middle)) + middle, threads);
    // A wider operand is taken one column at a time.
    const Axis column = axes.size() == 1 ? item : fold.column_axis(axes);
    if (axes.size() == 2) result.reorder({part, item, column, group, row});
    const Axis task = fold.share_out(result.vectorize(row), part);

    Stage packed = placing.schedule[stages_.packed];
    const Axis k = packed.op().axes().back();
    packed.compute_at(result, task).cover(k).vectorize(k);
    place_sums(placing.schedule, result, column);
    return {};
  }

 private:
  void place_sums(const Schedule& schedule, const Stage& result, const Axis& column) const {
    Stage sums = schedule[stages_.sums];
    const std::vector<Axis> own = folding().own(sums.op().axes());
    const Axis step = sums.op().reduce_axes()[0];
    // Two sums hide the latency of a multiply-add.
    const auto [pair, slot] = sums.split(sums.op().reduce_axes()[1], 2);
    sums.compute_at(result, column).cover(own[2]).cover(own[3]);
    sums.reorder({step, pair, slot, own[3]}).unroll(pair).vectorize(own[3]);
    if (folding().is_product()) sums.partial_reduce(slot);
    sums.unroll(slot);
    const Tensor& values = folding().matrix.values;
    if (folding().is_product() && values.op().kind() == Operation::Kind::kPlaceholder)
      sums.prefetch(values, step, kStepsAhead);

    for (const Tensor& of_slot : {stages_.factors, stages_.spans}) {
      const Axis lane = of_slot.op().axes().back();
      schedule[of_slot].compute_at(sums, slot).cover(lane).vectorize(lane);
    }
  }

  Stages stages_;
};

}  // namespace

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages) {
  return std::make_shared<SpanNest>(folding, stages);
}

}  // namespace tulle::topi::formats::span_format
