#include <algorithm>
#include <map>
#include <numeric>

#include "ir/dot_product.h"
#include "ir/fold.h"
#include "ir/patterns.h"
#include "lower/names.h"
#include "lower/passes.h"

namespace tulle::lowering {
namespace {

using ir::as;

// Shuffles that stay within a segment of this size are the cheapest on every processor.
constexpr int kSegmentBytes = 16;

/// Gathers that differ only by a constant offset: columns of one block.
struct Block {
  ir::BufferRef buffer;
  /// Row r starts at `origin` plus lane r of each of `spreads`.
  Expr origin;
  std::vector<Expr> spreads;
  int rows;
  /// Which rows are read; if undefined, all.
  Expr mask;
  std::map<int64_t, std::vector<Expr>> columns;
};

/// One lane of arithmetic on ramps and broadcasts. Undefined for any other vector.
Expr lane_of(const Expr& vector, int lane) {
  if (const auto* ramp = as<ir::Ramp>(vector)) return ramp->base() + ramp->stride() * lane;
  if (const auto* same = as<ir::Broadcast>(vector)) return same->value();
  const auto* binary = as<ir::Binary>(vector);
  if (binary == nullptr || !binary->a().type().is_index()) return {};
  const Expr a = lane_of(binary->a(), lane);
  const Expr b = lane_of(binary->b(), lane);
  return a.defined() && b.defined() ? ir::fold(binary->op, a, b) : Expr();
}

/// Adds to `common` the terms of `offset` that all lanes share, and the others to `spreads`.
void separate(const Expr& offset, ir::Linear& common, std::vector<Expr>& spreads) {
  if (const auto* sum = ir::as_binary(offset, ir::BinaryOp::kAdd)) {
    separate(sum->a(), common, spreads);
    separate(sum->b(), common, spreads);
  } else if (const auto* ramp = as<ir::Ramp>(offset)) {
    common = common.plus(ir::Linear::of(ramp->base()));
    spreads.push_back(ir::Ramp::make(0, ramp->stride(), offset.type().lanes));
  } else if (const auto* same = as<ir::Broadcast>(offset)) {
    common = common.plus(ir::Linear::of(same->value()));
  } else {
    spreads.push_back(offset);
  }
}

/// Whether a vector of offsets is a gather that is cheap to take apart.
bool is_simple_gather(const Expr& offset) {
  if (const auto* ramp = as<ir::Ramp>(offset)) return !ir::is_integer(ramp->stride(), 1);
  constexpr int kMaxNodes = 64;
  int nodes = 0;
  // Shared nodes count each time, as they would in lane_of.
  const std::function<bool(const Expr&)> fits = [&](const Expr& node) {
    return !node.type().is_vector() ||
           (++nodes <= kMaxNodes && std::all_of(node->args.begin(), node->args.end(), fits));
  };
  return as<ir::Binary>(offset) != nullptr && fits(offset) && lane_of(offset, 0).defined();
}

Expr resized(const Expr& vector, int lanes) {
  if (vector.type().lanes == lanes) return vector;
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane % vector.type().lanes;
  return ir::Shuffle::make(vector, vector, picks);
}

/// `count` columns of one row, from `first`.
Expr load_row(const Block& block, int row, int64_t first, int count) {
  Expr start = block.origin + first;
  for (const Expr& spread : block.spreads) start = start + lane_of(spread, row);
  const Expr offset = ir::Ramp::make(ir::Analyzer().simplify(start), 1, count);
  if (!block.mask.defined()) return ir::Load::make(block.buffer, {offset});
  return ir::Load::make(block.buffer, {offset},
                        ir::Broadcast::make(lane_of(block.mask, row), count));
}

class RunTransposer {
 public:
  /// `run` is a sequence of stores.
  Stmt rewrite(const Stmt& run) {
    const ir::BufferSet written = ir::written_buffers(run);
    ir::for_each_stmt(run, [&](const Stmt& node) {
      for (const Expr& expr : node->exprs) collect(expr, written);
    });
    for (const Block& block : blocks_) transpose_columns(block);
    if (lets_.empty()) return run;
    const Stmt body = ir::rewrite_exprs(run, [this](const Expr& node) {
      const auto found = as<ir::Load>(node) != nullptr ? columns_.find(node) : columns_.end();
      return found == columns_.end() ? node : found->second;
    });
    return with_names(lets_, body);
  }

 private:
  /// Finds the loads that are certain to happen, and so may happen earlier.
  void collect(const Expr& expr, const ir::BufferSet& written) {
    if (!expr->reads_memory || !seen_.insert(expr.get()).second) return;
    if (const auto* sum = as<ir::Binary>(expr)) leave_words_alone(*sum);
    const bool lazy = as<ir::Select>(expr) != nullptr && !expr->args[0].type().is_vector();
    for (size_t i = 0; i < (lazy ? 1 : expr->args.size()); ++i) collect(expr->args[i], written);
    const auto* load = as<ir::Load>(expr);
    if (load == nullptr || !expr.type().is_vector() || !is_simple_gather(load->offset()) ||
        (load->masked && !is_simple_gather(load->mask())) || ir::reads_any(expr, written))
      return;
    ir::Linear base;
    Block wanted{load->buffer, {}, {}, expr.type().lanes, load->masked ? load->mask() : Expr()};
    separate(load->offset(), base, wanted.spreads);
    wanted.origin = base.plus(-base.constant).to_expr();
    auto block = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& other) {
      return other.buffer == wanted.buffer && other.rows == wanted.rows &&
             ir::equal(other.origin, wanted.origin) && ir::equal(other.spreads, wanted.spreads) &&
             other.mask.defined() == load->masked &&
             (!load->masked || ir::equal(other.mask, wanted.mask));
    });
    if (block == blocks_.end()) block = blocks_.insert(block, wanted);
    block->columns[base.constant].push_back(expr);
  }

  /// A dot product takes the adjacent factors of each lane as they lie.
  void leave_words_alone(const ir::Binary& sum) {
    const std::optional<ir::DotProduct> dot = ir::as_dot_product(sum);
    if (!dot) return;
    for (const std::vector<Expr>& factors : {dot->a, dot->b}) {
      if (!ir::adjacent_factors(factors).defined()) continue;
      for (const Expr& factor : factors) seen_.insert(ir::without_broadcast(factor).get());
    }
  }

  void transpose_columns(const Block& block) {
    const auto size = static_cast<int>(ir::next_power_of_two(block.rows));
    for (auto column = block.columns.begin(); column != block.columns.end();) {
      const int64_t first = column->first;
      int count = 0;
      for (; count < size && column != block.columns.end() && column->first == first + count;
           ++column)
        ++count;
      if (count == 1) continue;
      std::vector<Expr> rows;
      for (int row = 0; row < size; ++row) {
        rows.push_back(row < block.rows ? bind(resized(load_row(block, row, first, count), size))
                                        : rows[row - size / 2]);
      }
      transpose(rows);
      for (int i = 0; i < count; ++i) {
        for (const Expr& load : block.columns.at(first + i))
          columns_[load] = resized(rows[i], block.rows);
      }
    }
  }

  /// Transposes a square whose side is a power of two: first its segments, then within them.
  void transpose(std::vector<Expr>& rows) {
    const int size = static_cast<int>(rows.size());
    const int segment = std::min(size, kSegmentBytes / rows[0].type().bytes());
    const auto shuffle = [&](const Expr& a, const Expr& b, const std::function<int(int)>& pick) {
      std::vector<int> picks(size);
      for (int lane = 0; lane < size; ++lane) picks[lane] = pick(lane);
      return bind(ir::Shuffle::make(a, b, picks));
    };
    for (int span = size / 2; span >= segment; span /= 2) {
      for (int row = 0; row < size; ++row) {
        if (row / span % 2 != 0) continue;
        const Expr a = rows[row];
        const Expr b = rows[row + span];
        rows[row] = shuffle(
            a, b, [&](int lane) { return lane / span % 2 == 0 ? lane : size + lane - span; });
        rows[row + span] = shuffle(
            a, b, [&](int lane) { return lane / span % 2 == 0 ? lane + span : size + lane; });
      }
    }
    for (int round = 1; round < segment; round *= 2) {
      const std::vector<Expr> before = rows;
      for (int row = 0; row < size; ++row) {
        const int source = row - row % segment + row % segment / 2;
        const int half = row % 2 * segment / 2;
        rows[row] = shuffle(before[source], before[source + segment / 2], [&](int lane) {
          return lane % 2 * size + lane - lane % segment + half + lane % segment / 2;
        });
      }
    }
  }

  Expr bind(const Expr& value) {
    lets_.emplace_back(ir::Variable::make("row", value.type()), value);
    return lets_.back().first;
  }

  std::unordered_set<const ir::ExprNode*> seen_;
  std::vector<Block> blocks_;
  ir::Substitution columns_;
  Names lets_;
};

}  // namespace

Stmt transpose_gathers(const Stmt& body) {
  return ir::rewrite_stmts(body, [](const Stmt& node) {
    if (as<ir::Sequence>(node) == nullptr) return node;
    const auto is_store = [](const Stmt& stmt) { return as<ir::Store>(stmt) != nullptr; };
    std::vector<Stmt> result;
    for (auto next = node->stmts.begin(); next != node->stmts.end();) {
      const auto end =
          is_store(*next) ? std::find_if_not(next, node->stmts.end(), is_store) : next + 1;
      result.push_back(is_store(*next) ? RunTransposer().rewrite(ir::Sequence::make({next, end}))
                                       : *next);
      next = end;
    }
    return ir::Sequence::make(result);
  });
}

}  // namespace tulle::lowering
