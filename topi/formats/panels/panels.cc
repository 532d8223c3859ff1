// The tensors of the format "panels", and its fold.
#include "formats/panels/panels.h"

#include "schedule/choices.h"

namespace tulle::topi::formats {
namespace panel_format {
namespace {

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t height = inspection.layout.parameters.at("height");
  const int64_t window = inspection.layout.parameters.at("window");
  const Expr windows = ceil_div(matrix.rows, height * window);
  const Expr panels = ceil_div(matrix.columns, inspection.layout.parameters.at("panel"));
  const Expr runs =
      panels * windows * (window * static_cast<int64_t>(masks_of(inspection.layout).size()));
  matrix.values = placeholder({var("entries")}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"columns", {var("positions")}},
                                                    {"starts", {runs + 1}},
                                                    {"value_origins", {height > 1 ? runs : 0}},
                                                    {"work", {windows + 1}},
                                                    {"groups", {panels, windows, window}},
                                                    {"turns", {panels, windows}}});
}

/// Which group of its window has this turn in a panel.
Expr group_at(const Folding& folding, const Expr& panel, const Expr& window, const Expr& turn) {
  return to_index(folding.matrix.structure[kGroups](panel, window, turn)) %
         folding.parameter("window");
}

Tensor fold_each_panel(const Folding& folding, const Tensor& packed, int64_t tile) {
  const LaidOutMatrix& matrix = folding.matrix;
  const std::vector<Tensor>& structure = matrix.structure;
  const int64_t height = folding.parameter("height");
  const int64_t panel = folding.parameter("panel");
  const int64_t turns = folding.parameter("window");
  const std::vector<int> masks = masks_of(matrix.layout);
  const auto kinds = static_cast<int64_t>(masks.size());
  const Shape& cells = structure[kTurns].shape();
  const auto total = [&](At batch, At at) {
    const Expr& line = at[4];
    const Axis kind = reduce_axis(0, kinds, "kind");
    Expr mask = kind + 1;
    for (int64_t other = 0; other < kinds; ++other) {
      if (masks[other] != other + 1) mask = select(kind == other, masks[other], mask);
    }
    Expr rows = 0;
    Expr rank = 0;
    for (int bit = 0; bit < height; ++bit) {
      const Expr present = mask / (1 << bit) % 2;
      rows = rows + present;
      rank = rank + select(bit < line, present, 0);
    }
    const Expr run = ((at[1] * cells[1] + at[2]) * turns + at[3]) * kinds + kind;
    const Axis position =
        reduce_axis(structure[kStarts](run), structure[kStarts](run + 1), "position");
    const Expr origin = height > 1 ? to_index(structure[kValueOrigins](run)) : 0;
    // The remainder changes nothing, but tells bounds inference which panel is read.
    const Expr k = at[1] * panel + to_index(structure[kColumns](position)) % panel;
    const Expr group = at[2] * turns + group_at(folding, at[1], at[2], at[3]);
    const Slot slot{group * height + line, k, matrix.values(origin + position * rows + rank),
                    packed(joined(batch, {at[0], k, at[5]}))};
    return folding.reduced(slot, batch, min(at[0] * tile + at[5], folding.width() - 1),
                           {kind, position}, (mask >> line) % 2 == 1);
  };
  return folding.stage({ceil_div(folding.width(), tile), cells[0], cells[1], turns, height, tile},
                       {"tile", "panel", "window", "turn", "line", "j"}, "panel_sums", total);
}

Tensor fold_panels(const Folding& folding) {
  const int64_t height = folding.parameter("height");
  const int64_t tile = PanelChoices(folding.choices).vectors.value_or(height == 1 ? 4 : 2) *
                       folding.target.vector_lanes(folding.type());
  Stages stages{pack(folding, tile)};
  stages.panel_sums = fold_each_panel(folding, stages.packed, tile);
  const int64_t groups = folding.parameter("window");
  const Tensor& turns = folding.matrix.structure[kTurns];
  const auto over_panels = [&](At batch, At at) {
    const Axis panel = reduce_axis(0, turns.shape()[0], "panel");
    const Axis turn = reduce_axis(0, min(to_index(turns(panel, at[1])), groups), "turn");
    return folding.merged(
        stages.panel_sums(joined(batch, {at[0], panel, at[1], turn, at[3], at[4]})), {panel, turn},
        group_at(folding, panel, at[1], turn) == at[2]);
  };
  stages.sums =
      folding.stage({ceil_div(folding.width(), tile), turns.shape()[1], groups, height, tile},
                    {"tile", "window", "group", "line", "j"}, "sums", over_panels);
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    return total_of(stages, batch, row, j);
  };
  return folding.result(folding.matrix.rows, total, nest_on_cpu(folding, stages));
}

}  // namespace

Tensor pack(const Folding& folding, int64_t tile, const Conversion& convert) {
  const Expr width = folding.width();
  const auto element = [&](At batch, At at) {
    const auto factor = [&](const Expr& j) {
      const Expr plain = folding.factor(batch, at[1], j);
      return convert ? convert(plain) : plain;
    };
    const Expr j = at[0] * tile + at[2];
    // A repeated row transposes as fast as any other, but along a row a mask costs less.
    return folding.dense_transposed ? factor(min(j, width - 1)) : select(j < width, factor(j), 0);
  };
  return folding.stage({ceil_div(width, tile), folding.matrix.columns, tile}, {"tile", "k", "j"},
                       "packed", element);
}

Expr total_of(const Stages& stages, At batch, const Expr& row, const Expr& j) {
  const Tensor& sums = stages.sums;
  const Expr& height = sums.shape()[sums.rank() - 2];
  const Expr window = sums.shape()[sums.rank() - 3] * height;
  const Expr& tile = sums.shape().back();
  const Expr total =
      sums(joined(batch, {j / tile, row / window, row % window / height, row % height, j % tile}));
  return stages.correct ? stages.correct(total, row) : total;
}

PanelChoices::PanelChoices(const Choices& choices) {
  read_choices(choices, {{"vectors", vectors, 1, 16},
                         {"block", block, 1, 1 << 16},
                         {"repack", repack, 0, 1},
                         {"shared", shared, 0, 1}});
}

}  // namespace panel_format

Format panels() {
  return {"panels",
          {{"height", 1, 1, panel_format::kMaxHeight},
           {"panel", 256, 1, panel_format::kWidestPanel},
           {"window", 64, 16, panel_format::kWidestWindow},
           {"blocks", 0, 0, 1}},
          panel_format::inspect,
          panel_format::declare_arrays,
          panel_format::fold_panels,
          panel_format::claim,
          panel_format::rivals};
}

}  // namespace tulle::topi::formats
