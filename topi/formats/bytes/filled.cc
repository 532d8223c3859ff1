// The tensors of the format "filled", its fold and its loop nest.
#include "formats/bytes/bytes.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::formats {
namespace byte_formats {
namespace {

// So many columns of the dense operand run past a block of rows while that is in the first cache.
constexpr int64_t kGroupsOfColumns = 16;

struct FilledChoices {
  explicit FilledChoices(const Choices& choices) {
    read_choices(choices, {{"columns", columns, 1, 16}});
  }

  /// Those of the dense operand whose sums stay in registers together. It shapes the definition.
  std::optional<int64_t> columns;
};

void declare_filled(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t height = inspection.layout.parameters.at("height");
  const int64_t depth = inspection.layout.parameters.at("depth");
  const Expr steps = var("matrix_steps");
  matrix.values = placeholder({steps * (height * depth)}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"columns", {steps}},
                                                    {"starts", {ceil_div(matrix.rows, height) + 1}},
                                                    {"row_sums", {matrix.rows}}});
}

/// Its one stage has the sums, as [groups of columns, blocks of rows, columns, height]. The packed
/// operand is scheduled like any other stage, and so takes in the element-wise ones before it.
class FilledNest final : public FoldNest {
 public:
  using FoldNest::FoldNest;

  bool suits(const Target& target) const override { return !target.is_cuda(); }
  Tensor operand() const override { return {}; }

  Tensor place(const Placing& placing) const override {
    const Folding& fold = folding();
    [[maybe_unused]] const FilledChoices checked(placing.choices);
    Stage sums = placing.schedule[stages()[0]];
    const std::vector<Axis> own = fold.own(sums.op().axes());
    sums.cover(own[2]).cover(own[3]).reorder({sums.op().reduce_axes()[0], own[2], own[3]});
    sums.unroll(own[2]).vectorize(own[3]);

    Stage result = placing.result();
    const std::vector<Axis> axes = fold.own(result.loops());
    const int64_t lanes = placing.target.vector_lanes(kSum);
    const auto [block, rows] =
        result.split(fold.row_axis(axes), fold.parameter("height"), Tail::kGuard);
    const auto [square, row] = result.split(rows, lanes, Tail::kPeel);
    Axis tiles = block;
    Axis lane = row;
    if (!fold.is_vector()) {
      const auto [range, j] =
          result.split(fold.column_axis(axes), kGroupsOfColumns * own[2].end(), Tail::kGuard);
      result.reorder({range, block, j, square, row});
      tiles = result.fuse({range, block});
      if (!fold.result_transposed) {
        const auto [vector, column] = result.split(j, lanes, Tail::kPeel);
        result.reorder({square, vector, row, column}).unroll(row);
        lane = column;
      }
    }
    const Expr threads = cpu::threads_for(fold.matrix.values.shape()[0] * fold.width() / 32);
    const auto [part, tile] = result.split_into(tiles, select(threads == 1, 1, 4 * threads));
    fold.share_out(result.vectorize(lane), part);
    sums.compute_at(result, tile);
    return {};
  }
};

Tensor fold_filled(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const int64_t height = folding.parameter("height");
  const int64_t depth = folding.parameter("depth");
  const int64_t together =
      folding.is_vector() ? 1 : FilledChoices(folding.choices).columns.value_or(4);
  const Operand operand(folding, depth);
  const Expr steps = ceil_div(matrix.columns, depth);

  const Tensor packed =
      folding.stage({folding.width(), steps * depth}, {"j", "k"}, "packed", [&](At batch, At at) {
        return select(at[1] < matrix.columns,
                      operand.converted(folding.factor(batch, at[1], at[0])), 0);
      });
  const auto over_steps = [&](At batch, At at) {
    const Tensor& starts = matrix.structure[kStarts];
    const Axis step = reduce_axis(starts(at[1]), starts(at[1] + 1), "step");
    const Expr k = to_index(matrix.structure[kColumns](step));
    // The last group repeats the last column.
    const Expr j = min(at[0] * together + at[2], folding.width() - 1);
    const auto value = [&](int i) { return matrix.values((step * height + at[3]) * depth + i); };
    const auto factor = [&](int i) { return packed(joined(batch, {j, k + i})); };
    const auto proven = static_cast<Proof>(folding.parameter("paired"));
    return sum(dot_product(static_cast<int>(depth), value, factor, proven), {step});
  };
  const Tensor sums = folding.stage(
      {ceil_div(folding.width(), together), ceil_div(matrix.rows, height), together, height},
      {"group", "block", "j", "line"}, "sums", over_steps);
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    return operand.corrected(
        sums(joined(batch, {j / together, row / height, j % together, row % height})), row);
  };
  return folding.result(matrix.rows, total,
                        std::make_shared<FilledNest>(folding, std::vector{sums}));
}

}  // namespace
}  // namespace byte_formats

Format filled() {
  Format format{"filled",
                {{"height", 16, 1, byte_formats::kTallestBlock},
                 {"depth", 4, 2, 4},
                 {"fitted", 0, 0, 1},
                 {"paired", 0, 0, byte_formats::kPairs}},
                [](const sparse::Pattern& pattern, const Layout& layout) {
                  return byte_formats::inspect_filled(pattern, layout, nullptr);
                },
                byte_formats::declare_filled,
                byte_formats::fold_filled};
  format.fit = byte_formats::inspect_filled;
  return format;
}

}  // namespace tulle::topi::formats
