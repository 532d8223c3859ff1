// Storing tensors in the tiles that products work on, so that none between two products is packed
// or transposed. See "Tiles" in docs/internals/architecture.md.
//
// A tensor's tokens are the points of some of its axes, which no product mixes: the rows of X in
// X·Aᵀ, or the columns of B in A·B. In tiles it is [tiles, its other axes..., tokens of a tile],
// without axes of length 1. The last tile is filled up with tokens that stand for nothing.
#pragma once

#include <optional>

#include "schedule/loop_nest.h"
#include "tulle/te/restate.h"

namespace tulle::topi {

/// How a nest uses tiles. Its operand and its result have rank 2.
struct TileUse {
  Tensor operand;
  /// The axes of their tokens.
  int operand_axis;
  int result_axis;
  /// The stage that copies the operand to tiles. It is restated if the operand lies in tiles.
  Tensor packed;
  /// What that holds for an element of the operand, if that is more than a cast.
  std::function<Expr(const Expr&)> convert;
};

/// A LoopNest that is also this takes part in the choice of layouts.
class TileNest {
 public:
  virtual ~TileNest() = default;

  virtual std::optional<TileUse> tile_use() const = 0;
  /// An element of the result. Its token may be one that fills up the last tile.
  virtual Expr total(const Expr& row, const Expr& token) const = 0;
  /// As LoopNest::place, for a result that lies in tiles as wide as those of `packed`.
  virtual void place_in_tiles(const Placing& placing) const = 0;
};

/// A LoopNest that is also this only merges and splits the axes of tokens around another nest.
class MergingNest {
 public:
  virtual ~MergingNest() = default;
};

/// The note on a stage that lies in tiles, and has no nest.
struct InTiles {};

bool lies_in_tiles(const Operation& op);

/// Whether it is the second of a pair that `choose_tiles` gave.
bool is_restatement(const Operation& op);

/// Chooses the tensors that lie in tiles. `schedule` is that of `outputs`, and still untouched.
Restatements choose_tiles(const Schedule& schedule, const std::vector<Tensor>& outputs,
                          const Target& target);

namespace cpu {
/// A group without a product, whose result lies in tiles.
void schedule_in_tiles(Schedule& schedule, const FusedGroup& group, const Target& target);

/// That of a stage that reads tiles of `width` tokens, which are its `axes`.
SharedNest unpacking_nest(const std::vector<int>& axes, int64_t width);
}  // namespace cpu

}  // namespace tulle::topi
