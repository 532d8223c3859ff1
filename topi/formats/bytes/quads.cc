// The tensors of the format "quads", and its fold. Its stages are shaped like those of "panels",
// whose loop nest it takes.
#include "formats/bytes/bytes.h"
#include "formats/panels/panels.h"

namespace tulle::topi::formats {
namespace byte_formats {
namespace {

static_assert(int{kWork} == int{panel_format::kWork});

void declare_quads(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr panels = ceil_div(matrix.columns, inspection.layout.parameters.at("panel"));
  const Expr windows = ceil_div(matrix.rows, inspection.layout.parameters.at("window"));
  const Expr positions = var("positions");
  const Expr runs = var("runs");
  matrix.values = placeholder({positions}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"columns", {positions}},
                                                    {"starts", {runs + 1}},
                                                    {"origins", {runs}},
                                                    {"work", {windows + 1}},
                                                    {"rows", {runs}},
                                                    {"turns", {panels, windows + 1}},
                                                    {"row_sums", {matrix.rows}}});
}

/// [tiles, runs, 1, tile]
Tensor sum_each_run(const Folding& folding, const Tensor& packed, int64_t tile) {
  const std::vector<Tensor>& structure = folding.matrix.structure;
  const auto total = [&](At batch, At at) {
    const Expr& run = at[1];
    const Axis quad = reduce_axis(structure[kStarts](run), structure[kStarts](run + 1), "quad");
    const auto value = [&](int i) { return folding.matrix.values(quad * kQuad + i); };
    const auto factor = [&](int i) {
      // The quotient and the remainder become one address again, which only scales the column.
      const Expr column = to_index(structure[kColumns](quad * kQuad + i));
      const Expr place = column * (tile / kColumnScale) + at[3];
      const Expr k = to_index(structure[kOrigins](run)) + place / tile;
      return packed(joined(batch, {at[0], k, place % tile}));
    };
    return sum(dot_product(kQuad, value, factor, static_cast<Proof>(folding.parameter("paired"))),
               {quad});
  };
  return folding.stage({ceil_div(folding.width(), tile), structure[kRows].shape()[0], 1, tile},
                       {"tile", "run", "line", "j"}, "run_sums", total);
}

Tensor fold_quads(const Folding& folding) {
  const Operand operand(folding, kQuad);
  const std::vector<Tensor>& structure = folding.matrix.structure;
  const int64_t window = folding.parameter("window");
  const int64_t tile =
      panel_format::PanelChoices(folding.choices).vectors.value_or(2) * folding.target.vector_bytes;
  panel_format::Stages stages;
  stages.convert = [operand](const Expr& element) { return operand.converted(element); };
  stages.correct = [operand](const Expr& sum, const Expr& row) {
    return operand.corrected(sum, row);
  };
  stages.packed = panel_format::pack(folding, tile, stages.convert);
  stages.panel_sums = sum_each_run(folding, stages.packed, tile);

  const Tensor& turns = structure[kTurns];
  const auto over_runs = [&](At batch, At at) {
    const Axis panel = reduce_axis(0, turns.shape()[0], "panel");
    const Axis run = reduce_axis(turns(panel, at[1]), turns(panel, at[1] + 1), "run");
    return sum(cast(kSum, stages.panel_sums(joined(batch, {at[0], run, at[3], at[4]}))),
               {panel, run}, to_index(structure[kRows](run)) % window == at[2]);
  };
  stages.sums =
      folding.stage({ceil_div(folding.width(), tile), turns.shape()[1] - 1, window, 1, tile},
                    {"tile", "window", "row", "line", "j"}, "sums", over_runs);
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    return panel_format::total_of(stages, batch, row, j);
  };
  return folding.result(folding.matrix.rows, total, panel_format::nest_on_cpu(folding, stages));
}

}  // namespace
}  // namespace byte_formats

Format quads() {
  Format format{"quads",
                {{"panel", 512, 1, byte_formats::kWidestPanel},
                 {"window", 64, 16, panel_format::kWidestWindow},
                 {"fitted", 0, 0, 1},
                 {"paired", 0, 0, byte_formats::kRuns}},
                [](const sparse::Pattern& pattern, const Layout& layout) {
                  return byte_formats::inspect_quads(pattern, layout, nullptr);
                },
                byte_formats::declare_quads,
                byte_formats::fold_quads,
                byte_formats::claim,
                byte_formats::rivals};
  format.fit = byte_formats::inspect_quads;
  return format;
}

}  // namespace tulle::topi::formats
