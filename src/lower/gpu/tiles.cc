// The order of a tile's terms is free, so each lane takes four adjacent ones, which it can load at
// once. The instruction takes the first two of them for terms 2t and 2t + 1, and the others for
// 2t + 8 and 2t + 9, in both factors alike.
#include "lower/gpu/tiles.h"

#include <algorithm>

#include "ir/fold.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

constexpr int kFirstArchitecture = 80;
constexpr DataType kBits = DataType::unsigned_int(16);

/// What comes from memory is thus never converted.
Expr bits_of(const Expr& value) {
  if (const auto* choice = ir::as<ir::Select>(value)) {
    return ir::Select::make(choice->condition(), bits_of(choice->if_true()),
                            bits_of(choice->if_false()));
  }
  if (ir::equal(value, constant(value.type(), 0))) return constant(kBits, 0);
  return ir::Call::make(ir::Intrinsic::kBits, {value});
}

class TileProduct {
 public:
  TileProduct(const te::StageNode& stage, const Accumulator& accumulator, Iteration& iteration,
              const Definitions& definitions, const Iteration::Body& checks)
      : stage_(stage),
        loops_(*stage.tiles),  // NOLINT(bugprone-unchecked-optional-access): the caller's test.
        accumulator_(accumulator),
        iteration_(iteration),
        definitions_(definitions),
        checks_(checks) {}

  Stmt build(const Point& outside) {
    return iteration_.loop(loops_.lane, outside, [&](const Point& own) {
      const Expr lane = own.values.at(loops_.lane);
      const Stmt left = iteration_.at(loops_.tile, 0, own, [&](const Point& first) {
        return iteration_.loop(loops_.half, first, [&](const Point& row) {
          return fetch(left_, row.values.at(loops_.half), factors_[loops_.left], 0, lane, row);
        });
      });
      const Stmt products = iteration_.loop(loops_.tile, own, [&](const Point& tile) {
        const Stmt right = fetch_column(outside, tile.values.at(loops_.tile), lane);
        return ir::Allocate::make(right_, {1, 4}, ir::Sequence::make({right, multiply(tile)}));
      });
      return ir::Allocate::make(left_, {2, 4}, ir::Sequence::make({left, products}));
    });
  }

 private:
  /// A lane supplies the column lane / 4, whose sums another lane holds.
  Stmt fetch_column(const Point& outside, const Expr& tile, const Expr& lane) {
    return iteration_.at(loops_.lane, lane / 8, outside, [&](const Point& holder) {
      return iteration_.at(loops_.tile, tile, holder, [&](const Point& in_tile) {
        return iteration_.at(loops_.half, 0, in_tile, [&](const Point& row) {
          return fetch(right_, 0, factors_[1 - loops_.left], lane / 4 % 2, lane, row);
        });
      });
    });
  }

  Stmt fetch(const ir::BufferRef& fragment, const Expr& line, const Expr& factor, const Expr& pair,
             const Expr& lane, const Point& row) {
    return iteration_.at(loops_.pair, pair, row, [&](const Point& element) {
      return iteration_.at(loops_.quarter, lane % 4, element, [&](const Point& quarter) {
        require_whole(quarter);
        return iteration_.loop(loops_.term, quarter, [&](const Point& at) {
          const Expr value = bits_of(ir::substitute(definitions_.inlined(factor), at.values));
          return ir::Sequence::make(
              {checks_(at), ir::Store::make(fragment, {line, at.values.at(loops_.term)}, value)});
        });
      });
    });
  }

  void require_whole(const Point& point) const {
    for (const Axis& loop : {loops_.rows, loops_.columns, loops_.terms}) {
      const Expr& extent = point.ranges.at(loop).extent;
      if (provably_equal(extent, stage_.full_extent(loop))) continue;
      throw ScheduleError("tensor_cores: the loop ", loop, " of stage ", stage_.name(), " has ",
                          extent, " iterations in some tile; pad the definition to whole tiles");
    }
  }

  Stmt multiply(const Point& tile) {
    std::vector<Expr> operands;
    for (const int term : {0, 2}) {
      for (const int half : {0, 1}) {
        operands.push_back(ir::Load::make(left_, {half, term}));
        operands.push_back(ir::Load::make(left_, {half, term + 1}));
      }
    }
    for (int term = 0; term < 4; ++term) operands.push_back(ir::Load::make(right_, {0, term}));
    const Expr sums = ir::Variable::make("sums", DataType::floating(32).with_lanes(4));
    std::vector<Stmt> stores;
    stores.reserve(4);
    for (int i = 0; i < 4; ++i) {
      stores.push_back(iteration_.at(loops_.half, i / 2, tile, [&](const Point& row) {
        return iteration_.at(loops_.pair, i % 2, row, [&](const Point& element) {
          const auto [buffer, subscripts] = accumulator_.place_of(element);
          operands.push_back(ir::Load::make(buffer, subscripts));
          return ir::Store::make(buffer, subscripts, ir::Shuffle::make(sums, sums, {i}));
        });
      }));
    }
    const ir::Intrinsic product = factors_[0].type() == DataType::floating(16)
                                      ? ir::Intrinsic::kTilesOfFloat16
                                      : ir::Intrinsic::kTilesOfBfloat16;
    return ir::Let::make(sums, ir::Call::make(product, operands), ir::Sequence::make(stores));
  }

  const te::StageNode& stage_;
  const te::TileLoops& loops_;
  const Accumulator& accumulator_;
  Iteration& iteration_;
  const Definitions& definitions_;
  const Iteration::Body& checks_;
  std::vector<Expr> factors_ = te::short_factors(stage_.op);
  ir::BufferRef left_ = std::make_shared<const ir::Buffer>(stage_.name() + ".left", kBits);
  ir::BufferRef right_ = std::make_shared<const ir::Buffer>(stage_.name() + ".right", kBits);
};

}  // namespace

void check_tiles(const te::StageNode& stage, const Target& target) {
  if (!stage.tiles) return;
  if (target.arch < kFirstArchitecture) {
    throw ScheduleError("tensor_cores: stage ", stage.name(), " needs sm_", kFirstArchitecture,
                        " or later, but the target has sm_", target.arch);
  }
  const std::vector<Axis> loops = stage.tiles->in_order();
  const auto is_same = [](const Axis& a, const Axis& b) { return a.same_as(b); };
  if (stage.accumulation || stage.store_predicate.defined() ||
      te::short_factors(stage.op).empty() || stage.loops.size() < loops.size() ||
      !std::equal(loops.rbegin(), loops.rend(), stage.loops.rbegin(), is_same)) {
    throw ScheduleError("tensor_cores: stage ", stage.name(),
                        " must keep its innermost loops and its float32 sum, and store all of it");
  }
}

Stmt multiply_tiles(const te::StageNode& stage, const Point& point, const Accumulator& accumulator,
                    Iteration& iteration, const Definitions& definitions,
                    const Iteration::Body& checks) {
  return TileProduct(stage, accumulator, iteration, definitions, checks).build(point);
}

}  // namespace tulle::lowering
