// The tensors of the format "quads", its fold and its loop nest.
#include "formats/bytes/bytes.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::formats {
namespace byte_formats {
namespace {

// Bytes are transposed in squares of this side, whose rows every processor's registers hold.
constexpr int64_t kSquare = 16;

struct QuadChoices {
  explicit QuadChoices(const Choices& choices) {
    read_choices(choices, {{"vectors", vectors, 1, 4}, {"block", block, 1, 1 << 16}});
  }

  std::optional<int64_t> vectors;  ///< Of bytes, in a tile. It shapes the definition.
  std::optional<int64_t> block;    ///< The rows that run past one panel before the next.
};

Expr panel_count(const LaidOutMatrix& matrix) {
  const int64_t panel = matrix.layout.parameters.at("panel");
  return panel == 0 ? 1 : ceil_div(matrix.columns, panel);
}

void declare_quads(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr positions = var("positions");
  matrix.values = placeholder({positions}, dtype, "values");
  matrix.structure =
      placeholders_like(inspection, {{"row_sums", {matrix.rows}},
                                     {"columns", {positions}},
                                     {"starts", {panel_count(matrix) * matrix.rows + 1}},
                                     {"work", {matrix.rows + 1}}});
}

/// Its stages are:
/// - packed, [tiles, columns, tile]: the dense operand;
/// - run_sums, [tiles, panels, rows, tile];
/// - with several panels, their sums, [tiles, rows, tile].
class QuadNest final : public FoldNest {
 public:
  using FoldNest::FoldNest;

  bool suits(const Target& target) const override { return !target.is_cuda(); }

  Tensor place(const Placing& placing) const override {
    const Folding& fold = folding();
    const QuadChoices choices(overriding(placing.choices, fold.choices));
    const int64_t lanes = placing.target.vector_lanes(kSum);
    Stage result = placing.result();
    const std::vector<Axis> axes = fold.own(result.loops());

    const Expr tiles = ceil_div(fold.width(), tile());
    const Expr threads = cpu::threads_for(fold.matrix.values.shape()[0] * tiles * 2);
    const auto [squares, row] = result.split(fold.row_axis(axes), lanes, Tail::kPeel);
    const Expr work = fold.matrix.structure[kWork](min(squares * lanes, fold.matrix.rows));
    // Whole tiles keep the threads equally busy if there are many, or as many for each.
    const auto [part, share] = result.balance(
        squares, work, select(tiles >= 8 * threads || tiles % threads == 0, 1, threads));
    const int64_t together = (choices.block.value_or(128) + lanes - 1) / lanes;
    const auto [block, square] = result.split(share, together, Tail::kGuard);
    Axis outermost = part;
    if (!fold.is_vector()) {
      const auto [each_tile, j] = result.split(fold.column_axis(axes), tile(), Tail::kGuard);
      result.reorder({part, each_tile, block, square, row, j});
      outermost = result.fuse({part, each_tile});
      if (fold.result_transposed) {
        const auto [lines, line] = result.split(j, lanes, Tail::kPeel);
        result.reorder({lines, square, line, row}).unroll(line);
      }
      result.vectorize(fold.result_transposed ? row : j);
    }
    const Axis task = fold.share_out(result, outermost);
    pack(placing.schedule[stages()[0]].compute_at(result, task));
    sum_runs(placing.schedule, result, block);
    return {};
  }

 private:
  int64_t tile() const { return *constant_value(stages()[1].shape().back()); }

  void pack(Stage packed) const {
    const Axis k = folding().own(packed.op().axes())[1];
    const Axis j = packed.op().axes().back();
    packed.cover(k).cover(j);
    if (!folding().dense_transposed) {
      packed.vectorize(j);
      return;
    }
    const auto [along, line] = packed.split(k, kSquare, Tail::kPeel);
    const auto [across, lane] = packed.split(j, kSquare);
    packed.reorder({across, along, line, lane}).unroll(line).vectorize(lane);
  }

  /// The sums of one row stay in registers while its quads in one panel stream past.
  void sum_runs(Schedule& schedule, const Stage& result, const Axis& block) const {
    Stage runs = schedule[stages()[1]];
    const Axis j = runs.op().axes().back();
    runs.cover(j).reorder({runs.op().reduce_axes()[0], j}).vectorize(j);
    if (stages().size() == 2) {
      runs.compute_at(result, block);
      return;
    }
    Stage sums = schedule[stages()[2]];
    const std::vector<Axis> own = folding().own(sums.op().axes());
    sums.compute_at(result, block).cover(own[2]);
    sums.reorder({sums.op().reduce_axes()[0], own[1], own[2]}).vectorize(own[2]);
    runs.compute_at(sums, own[1]);
  }
};

/// In whole tiles. What lies beyond the operand's width is multiplied, but never stored.
Tensor pack_tiles(const Folding& folding, const Operand& operand, int64_t tile) {
  const Expr width = folding.width();
  const auto element = [&](At batch, At at) {
    const Expr& k = at[1];
    const Expr j = at[0] * tile + at[2];
    return folding.dense_transposed ? operand.element(batch, k, min(j, width - 1))
                                    : select(j < width, operand.element(batch, k, j), 0);
  };
  return folding.stage({ceil_div(width, tile), folding.matrix.columns, tile}, {"tile", "k", "j"},
                       "packed", element);
}

Tensor fold_quads(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const Operand operand(folding, kQuad);
  const int64_t tile =
      QuadChoices(folding.choices).vectors.value_or(2) * folding.target.vector_bytes;
  const int64_t panel = folding.parameter("panel");
  const Tensor packed = pack_tiles(folding, operand, tile);
  const Expr tiles = ceil_div(folding.width(), tile);

  const auto over_run = [&](At batch, At at) {
    const Tensor& starts = matrix.structure[kStarts];
    const Expr run = at[1] * matrix.rows + at[2];
    const Axis quad = reduce_axis(starts(run), starts(run + 1), "quad");
    const auto value = [&](int i) { return matrix.values(quad * kQuad + i); };
    const auto factor = [&](int i) {
      // The quotient and the remainder become one address again, which only scales the column.
      const Expr column = to_index(matrix.structure[kColumns](quad * kQuad + i));
      const Expr place = column * (tile / kColumnScale) + at[3];
      return packed(joined(batch, {at[0], at[1] * panel + place / tile, place % tile}));
    };
    const bool is_paired = folding.parameter("paired") == 1;
    return sum(dot_product(kQuad, value, factor, is_paired ? Pairs::kProvenSmall : Pairs::kAny),
               {quad});
  };
  const Tensor runs = folding.stage({tiles, panel_count(matrix), matrix.rows, tile},
                                    {"tile", "panel", "row", "j"}, "run_sums", over_run);
  std::vector<Tensor> stages{packed, runs};
  if (panel != 0) {
    stages.push_back(folding.stage(
        {tiles, matrix.rows, tile}, {"tile", "row", "j"}, "sums", [&](At batch, At at) {
          const Axis each = reduce_axis(0, panel_count(matrix), "panel");
          return sum(runs(joined(batch, {at[0], each, at[1], at[2]})), {each});
        }));
  }
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    const Shape at =
        panel != 0 ? Shape{j / tile, row, j % tile} : Shape{j / tile, 0, row, j % tile};
    return operand.corrected(stages.back()(joined(batch, at)), row);
  };
  return folding.result(matrix.rows, total, std::make_shared<QuadNest>(folding, stages));
}

}  // namespace
}  // namespace byte_formats

Format quads() {
  Format format{
      "quads",
      {{"panel", 512, 0, byte_formats::kWidestPanel}, {"fitted", 0, 0, 1}, {"paired", 0, 0, 1}},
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
