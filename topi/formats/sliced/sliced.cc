// The tensors of the format "sliced", and its fold.
#include "formats/sliced/sliced.h"

namespace tulle::topi::formats {
namespace slice_format {
namespace {

using Index = const Expr&;

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t lanes = inspection.layout.parameters.at("lanes");
  const Expr windows = ceil_div(matrix.rows, inspection.layout.parameters.at("window"));
  const Expr slots = var("slots");
  const Expr slices = var("slices");
  const Expr diagonals = inspection.layout.parameters.at("diagonal") > 0 ? var("diagonals") : 0;
  matrix.values = placeholder({slots + diagonals, lanes}, dtype, "values");
  matrix.structure =
      placeholders_like(inspection, {{"columns", {slots, lanes}},
                                     {"slot_starts", {slices + 1}},
                                     {"lengths", {slices, lanes}},
                                     {"rows", {slices, lanes}},
                                     {"slice_starts", {windows + 1}},
                                     {"work", {windows + 1}},
                                     {"windows", {slices}},
                                     {"diagonal_starts", {ceil_div(matrix.rows, lanes) + 1}},
                                     {"diagonal_columns", {diagonals}},
                                     {"diagonal_masks", {diagonals}}});
}

/// A stage of [the dense width, `count`, `inner`].
Tensor stage(const Folding& folding, const Expr& count, int64_t inner, const char* name,
             const std::function<Expr(At, Index, Index, Index)>& value) {
  return folding.stage({folding.width(), count, inner}, {"j", "item", "lane"}, name,
                       [&](At batch, At at) { return value(batch, at[0], at[1], at[2]); });
}

Expr narrow(const Expr& value) { return cast(DataType::signed_int(32), value); }

Tensor fold_diagonals(const Folding& folding) {
  const std::vector<Tensor>& structure = folding.matrix.structure;
  const Tensor& starts = structure[kDiagonalStarts];
  const int64_t lanes = folding.parameter("lanes");
  const auto total = [&](At batch, Index j, Index group, Index lane) {
    const Axis diagonal = reduce_axis(starts(group), starts(group + 1), "diagonal");
    const Expr column = to_index(structure[kDiagonalColumns](diagonal)) + lane;
    const Slot slot{
        group * lanes + lane, column,
        folding.matrix.values(structure[kColumns].shape()[0] + diagonal, lane),
        folding.factor(batch, column, j),
        (narrow(structure[kDiagonalMasks](diagonal)) & (narrow(1) << narrow(lane))) != 0};
    return folding.reduced(slot, batch, j, {diagonal});
  };
  return stage(folding, starts.shape()[0] - 1, lanes, "diagonal_sums", total);
}

Tensor fold_slices(const Folding& folding) {
  const std::vector<Tensor>& structure = folding.matrix.structure;
  const int64_t lanes = folding.parameter("lanes");
  const int64_t window = folding.parameter("window");
  const Expr& slots = structure[kColumns].shape()[0];
  const Expr& slices = structure[kRows].shape()[0];
  Stages stages;
  // A stage of its own, so that every lane loads without waiting for a mask.
  stages.factors =
      stage(folding, slots, lanes, "factors", [&](At batch, Index j, Index slot, Index lane) {
        return folding.factor(batch, structure[kColumns](slot, lane), j);
      });
  const auto of_piece = [&](At batch, Index j, Index slice, Index lane) {
    const Axis at = folding.between(structure[kSlotStarts], slice, slots, "slot");
    const Slot slot{
        to_index(structure[kWindows](slice)) * window + to_index(structure[kRows](slice, lane)),
        to_index(structure[kColumns](at, lane)), folding.matrix.values(at, lane),
        stages.factors(joined(batch, {j, at, lane})),
        narrow(at - at.begin()) < narrow(structure[kLengths](slice, lane))};
    return folding.reduced(slot, batch, j, {at});
  };
  stages.slice_sums = stage(folding, slices, lanes, "slice_sums", of_piece);
  const auto of_row = [&](At batch, Index j, Index item, Index row) {
    const Axis slice = folding.between(structure[kSliceStarts], item, slices, "slice");
    const Axis lane = reduce_axis(0, lanes, "piece");
    return folding.merged(stages.slice_sums(joined(batch, {j, slice, lane})), {slice, lane},
                          to_index(structure[kRows](slice, lane)) % window == row);
  };
  stages.window_sums =
      stage(folding, structure[kSliceStarts].shape()[0] - 1, window, "window_sums", of_row);
  if (folding.parameter("diagonal") > 0) stages.diagonal_sums = fold_diagonals(folding);
  const auto total = [&](At batch, Index row, Index j) {
    const Expr pieces = stages.window_sums(joined(batch, {j, row / window, row % window}));
    if (!stages.diagonal_sums.defined()) return pieces;
    return folding.merged_pair(pieces,
                               stages.diagonal_sums(joined(batch, {j, row / lanes, row % lanes})));
  };
  return folding.result(folding.matrix.rows, total, nest_on_cpu(folding, stages));
}

}  // namespace
}  // namespace slice_format

Format sliced() {
  return {"sliced",
          {{"lanes", 8, 2, slice_format::kMaxLanes},
           {"window", 256, slice_format::kMaxLanes, 4096},
           {"panel", 0, 0, kMaxSmallEntries},
           {"diagonal", 0, 0, slice_format::kMaxLanes}},
          slice_format::inspect,
          slice_format::declare_arrays,
          slice_format::fold_slices,
          slice_format::claim,
          slice_format::rivals};
}

}  // namespace tulle::topi::formats
