// The tensors of the format "filter", its runs, and its fold.
#include "formats/filter/filter.h"

namespace tulle::topi::formats {
namespace {

void declare_filter(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure =
      placeholders_like(inspection, {{"taps", {entries}}, {"starts", {var("runs") + 1}}});
}

/// As the matrix that was inspected. It has no nest of its own, since convolutions read the runs.
Tensor fold_filter(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const FilterPanels panels(matrix.layout, matrix.rows, matrix.columns);
  const int64_t area = panels.height * panels.width;
  const int64_t filters = std::max<int64_t>(panels.backward ? panels.inputs : panels.outputs, 1);
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    const Expr filter = row % filters;
    const Axis other = reduce_axis(0, panels.backward ? panels.outputs : panels.count, "run");
    const auto [axes, tap, value] =
        panels.backward ? panels.run(matrix, row / filters, filter / panels.channels, other)
                        : panels.run(matrix, row / filters, other, filter);
    const Expr channel = tap % panels.row_taps / panels.width;
    const Expr place = tap / panels.row_taps * panels.width + tap % panels.width;
    const Expr column = panels.backward ? other * area + (area - 1 - place)
                                        : (other * panels.channels + channel) * area + place;
    return folding.reduced({row, column, value, folding.factor(batch, column, j)}, batch, j,
                           {other, axes[0]},
                           panels.backward ? channel == filter % panels.channels : Expr());
  };
  const Tensor totals = folding.part("totals").result(matrix.rows, total);
  return folding.result(matrix.rows, [&](At batch, const Expr& row, const Expr& j) {
    return totals(folding.place(batch, row, j));
  });
}

}  // namespace

RowEntries FilterPanels::run(const LaidOutMatrix& matrix, const Expr& group, const Expr& panel,
                             const Expr& output, const Expr& is_taken) const {
  const Tensor& starts = matrix.structure[1];
  const Expr number = (group * count + panel) * outputs + output;
  const Expr begin = starts(number);
  const Expr end = starts(number + 1);
  const Axis position =
      reduce_axis(begin, is_taken.defined() ? select(is_taken, end, begin) : end, "position");
  return {{position}, to_index(matrix.structure[0](position)), matrix.values(position)};
}

SharedNest convolution_nest(const FilterPanels& panels, const ConvolutionStages& stages) {
  std::vector<Tensor> placed = {stages.patch, stages.panel_sums};
  if (stages.sums.defined()) placed.push_back(stages.sums);
  return make_nest(placed, [=](const Placing& placing) {
    const Stage result = placing.result();
    const std::vector<Axis> terms = stages.panel_sums.op().reduce_axes();
    if (terms.size() > 1) placing.schedule[stages.panel_sums].unroll(terms[0]);
    if (placing.target.is_cuda()) return convolve_on_gpu(placing.schedule, result, stages);
    convolve_on_cpu(placing.schedule, result, panels, stages);
  });
}

Format filter() {
  return {"filter",
          {{"height", 1, 1, INT32_MAX},
           {"width", 1, 1, INT32_MAX},
           {"groups", 1, 1, INT32_MAX},
           {"backward", 0, 0, 1},
           {"panel", 32, 1, INT32_MAX}},
          inspect_filter,
          declare_filter,
          fold_filter};
}

}  // namespace tulle::topi::formats
