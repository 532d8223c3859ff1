// The tensors of the format "tiles", its fold, and the kernel of its products.
#include "formats/tiles/tiles.h"

#include "formats/zero_filled.h"
#include "kernels/flat.h"
#include "schedule/choices.h"
#include "tulle/te/extern.h"

namespace tulle::topi::formats {
namespace tile_format {
namespace {

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr tiles = var("tiles");
  const bool packed = inspection.layout.parameters.at("packed") != 0;
  matrix.values =
      placeholder(packed ? Shape{var("entries")} : Shape{tiles, kSide, kSide}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"starts", {ceil_div(matrix.rows, kSide) + 1}},
                                                    {"tile_columns", {tiles}},
                                                    {"bits", {tiles, kWords}},
                                                    {"offsets", {tiles}},
                                                    {"before", {tiles, kWords}}});
}

/// One slot of a tile. Conditions cost more than the loads that they would save, so an empty slot
/// reads the zero that packed values start with. Threads that work together cannot stop for a
/// check, so where the arrays are not vouched for, a subscript out of range gives a zero too.
class TileSlot {
 public:
  TileSlot(const Folding& folding, const Expr& tile, const Expr& line, const Expr& k)
      : folding_(folding),
        structure_(folding.matrix.structure),
        at_{tile, line, k},
        word_(structure_[kBits](tile, line % kWords)),
        bit_(cast(word_.type(), line / kWords * kSide + k)) {}

  Expr is_stored() const { return ((word_ >> bit_) & 1) != 0; }
  Expr column() const {
    const Expr start = to_index(structure_[kColumns](at_[0])) * kSide;
    return min(start, max(folding_.depth() - kSide, 0)) + at_[2];
  }

  Expr value() const {
    const Tensor& values = folding_.matrix.values;
    if (values.rank() > 1) return values(at_);
    const Expr earlier = word_ & ((constant(word_.type(), 1) << bit_) - 1);
    const Expr own = structure_[kOffsets](at_[0]) + structure_[kBefore](at_[0], at_[1] % kWords) +
                     math("popcount", {earlier});
    const Expr position = to_index(own * ((word_ >> bit_) & 1));
    return guarded(values(position), position, values.shape()[0]);
  }

  /// In the dense operand's own type.
  Expr factor(At batch, const Expr& j) const {
    const Expr k = column();
    return guarded(folding_.element(batch, k, j), k, folding_.depth());
  }

 private:
  Expr guarded(const Expr& element, const Expr& subscript, const Expr& length) const {
    if (!folding_.target.checked && folding_.parameter("narrow") == 0) return element;
    return select(0 <= subscript && subscript < length, element, constant(element.type(), 0));
  }

  const Folding& folding_;
  const std::vector<Tensor>& structure_;
  Shape at_;
  Expr word_;
  Expr bit_;
};

Axis tiles_of(const Folding& folding, const Expr& tile_row) {
  const std::vector<Tensor>& structure = folding.matrix.structure;
  return folding.between(structure[kStarts], tile_row, structure[kColumns].shape()[0], "tile");
}

/// Each can be given in Choices, under its name.
struct TileShape {
  explicit TileShape(const Choices& choices) {
    struct {
      std::optional<int64_t> columns, ways, unroll;
    } chosen;
    read_choices(choices, {{"columns", chosen.columns, 8, 128},
                           {"ways", chosen.ways, 1, 32},
                           {"unroll", chosen.unroll, 1, 8}});
    columns = chosen.columns.value_or(columns);
    ways = chosen.ways.value_or(ways);
    unroll = chosen.unroll.value_or(columns <= 32 ? 2 : 1);
  }

  int64_t columns = 32;  ///< Of the dense operand, for each block: a multiple of 8.
  int64_t ways = 4;      ///< Warps that take turns at the tiles of 16 rows.
  int64_t unroll = 1;    ///< Tiles that a warp loads before it needs the first.
};

/// [16 rows, `columns` columns, 16, `columns`]. Columns past the last repeat it.
Tensor whole_tiles(const Folding& folding, int64_t columns) {
  const Expr width = folding.width();
  const auto total = [&](At batch, At at) {
    const Axis tile = tiles_of(folding, at[0]);
    const Axis k = reduce_axis(0, kSide, "k");
    const TileSlot slot(folding, tile, at[2], k);
    const Expr factor = slot.factor(batch, min(at[1] * columns + at[3], width - 1));
    return sum(cast(folding.type(), slot.value()) * cast(folding.type(), factor), {tile, k});
  };
  return folding.stage(
      {ceil_div(folding.matrix.rows, kSide), ceil_div(width, columns), kSide, columns},
      {"tile_row", "tile_column", "row", "j"}, folding.name + ".tiles", total);
}

/// A block makes the sums of 16 rows in shared memory, and then stores them in the result's order.
Axis place_tiles(const Folding& folding, const TileShape& shape, Stage result, Stage sums) {
  const std::vector<Axis> loops = result.loops();
  const auto [block, own_row] = result.split(folding.row_axis(loops), kSide, Tail::kGuard);
  Axis host = block;
  Axis elements = own_row;
  result.bind(block, LoopKind::kBlockX);
  if (!folding.is_vector()) {
    const auto [tile, own_column] =
        result.split(folding.column_axis(loops), shape.columns, Tail::kGuard);
    std::vector inner{own_row, own_column};
    if (folding.result_transposed) std::swap(inner[0], inner[1]);
    result.reorder({block, tile, inner[0], inner[1]}).bind(tile, LoopKind::kBlockY);
    host = tile;
    elements = result.fuse(inner);
  }
  const auto [warps, lane] = result.split(elements, Target::kWarpSize, Tail::kGuard);
  result.bind(result.split(warps, shape.ways, Tail::kGuard).second, LoopKind::kThreadY)
      .bind(lane, LoopKind::kThreadX);

  const std::vector<Axis> own = sums.op().axes();
  const std::vector<Axis> reduced = sums.op().reduce_axes();
  const auto [chunk, turn] = sums.split(reduced[0], shape.unroll * shape.ways,
                                        shape.unroll > 1 ? Tail::kMask : Tail::kGuard);
  const auto [step, way] = sums.split(turn, shape.ways, Tail::kGuard);
  sums.compute_at(result, host).cover(own[2]).cover(own[3]);
  sums.reorder({chunk, step, way, own[2], own[3], reduced[1]})
      .unroll(step)
      .bind(way, LoopKind::kThreadY)
      .tensor_cores(own[2], own[3], reduced[1]);
  return lane;
}

/// A copy of the tiles' columns, by a stage that checks the arrays.
Tensor checked_columns(const LaidOutMatrix& matrix) {
  const std::vector<Tensor>& arrays = matrix.structure;
  const Tensor copy = placeholder(arrays[kColumns].shape(), arrays[kColumns].dtype(), "columns");
  StmtBuilder builder;
  for_each_element(builder, copy.shape(), [&](At at) {
    const Expr column = builder.let("column", to_index(arrays[kColumns](at)));
    const Expr last = ceil_div(matrix.columns, kSide) - 1;
    builder.require(column, 0, last,
                    {arrays[kColumns], "[", at[0], "] is ", column, ", but must be in 0..", last});
    builder.store(copy, at, column);
    if (matrix.values.rank() > 1) return;
    const Expr end = builder.let(
        "end", to_index(arrays[kOffsets](at)) + to_index(arrays[kBefore](at[0], kWords - 1)) +
                   to_index(math("popcount", {arrays[kBits](at[0], kWords - 1)})));
    builder.require(
        end, 1, matrix.values.shape()[0],
        {"the tile ", at[0], " needs ", end, " values, but there are ", matrix.values.shape()[0]});
  });
  for_each_element(builder, arrays[kStarts].shape(), [&](At at) {
    const Expr start = builder.let("start", to_index(arrays[kStarts](at)));
    const Expr least = builder.let("least", max(to_index(arrays[kStarts](max(at[0] - 1, 0))), 0));
    const Expr& tiles = copy.shape()[0];
    builder.require(
        start, least, tiles,
        {arrays[kStarts], "[", at[0], "] is ", start, ", but must be in ", least, "..", tiles});
  });
  std::vector inputs{arrays[kStarts], arrays[kColumns]};
  if (matrix.values.rank() == 1) inputs.insert(inputs.end(), arrays.begin() + kBits, arrays.end());
  return extern_op(inputs, {copy}, builder.finish(), "tiles.checked")[0];
}

Tensor fold_tiles(const Folding& given) {
  Folding folding = given;
  if (given.target.checked) folding.matrix.structure[kColumns] = checked_columns(given.matrix);
  const auto stored = [&](At batch, const Expr& row, const Expr& j, const Expr& skips) {
    const Axis all = tiles_of(folding, row / kSide);
    const Expr count = folding.matrix.structure[kColumns].shape()[0];
    const Expr first = max(all.begin(), 0);
    const Axis tile = reduce_axis(first, min(select(skips, 0, all.end()), count), "tile");
    const Axis k = reduce_axis(0, kSide, "k");
    const TileSlot slot(folding, tile, row % kSide, k);
    const Expr factor = cast(folding.type(), slot.factor(batch, j));
    return folding.reduced({row, slot.column(), slot.value(), factor, slot.is_stored()}, batch, j,
                           {tile, k});
  };
  if (!is_dense_product(folding) || !suits_tensor_cores(folding.dense.dtype(), folding.target))
    return fold_stored(folding, stored);
  const int64_t columns = TileShape(folding.choices).columns;
  const Tensor sums = whole_tiles(folding, columns);
  const auto quick = [&](At, const Expr& row, const Expr& j) {
    return sums(row / kSide, j / columns, row % kSide, j % columns);
  };
  return mended_product(folding, quick, stored, {sums}, [=](const Placing& placing, Stage result) {
    TileShape shape(overriding(placing.choices, folding.choices));
    shape.columns = columns;
    return place_tiles(folding, shape, std::move(result), placing.schedule[sums]);
  });
}

}  // namespace
}  // namespace tile_format

Format tiles() {
  return {"tiles",
          {{"packed", 1, 0, 1}, {"narrow", 0, 0, 1}},
          tile_format::inspect,
          tile_format::declare_arrays,
          tile_format::fold_tiles,
          tile_format::claim,
          tile_format::rivals};
}

}  // namespace tulle::topi::formats
