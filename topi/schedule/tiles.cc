// A region is the results of some products, and the stages after them that keep their tokens apart.
// All of it lies in tiles, or none.
#include "schedule/tiles.h"

#include <algorithm>
#include <any>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "shapes.h"
#include "tulle/te/order.h"
#include "tulle/te/scan.h"
#include "tulle/te/views.h"

namespace tulle::topi {
namespace {

using Key = const te::OperationNode*;
using At = const std::vector<Expr>&;

constexpr const char* kRestatementTag = "restatement";
// What a pass that unpacks a tensor costs, in transposes within products: in cache, and in memory.
constexpr double kUnpackingCost = 2.5;
constexpr double kUnpackingCostInMemory = 6;
// A tensor up to so many times the second cache stays in cache from one pass to the next.
constexpr double kCachedSize = 8;

/// A tensor, and how it would lie in tiles.
struct Tiling {
  Tensor tensor;
  /// Those of the tokens, ascending. None has the length 1.
  std::vector<int> axes;
  int64_t width = 0;

  bool has(int axis) const { return std::count(axes.begin(), axes.end(), axis) != 0; }
  Expr tokens() const { return element_count(of_tokens(tensor.shape())); }

  /// Of one item for each axis of the tensor.
  Shape of_tokens(const Shape& items) const {
    Shape chosen;
    for (const int axis : axes) chosen.push_back(items[axis]);
    return chosen;
  }

  /// The same items in the order of the tiles' axes.
  Shape arranged(const Expr& tile, const Shape& items, const Expr& lane) const {
    Shape chosen{tile};
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (!has(axis) && !is_one(tensor.shape()[axis])) chosen.push_back(items[axis]);
    }
    return joined(chosen, {lane});
  }

  Shape shape() const { return arranged(ceil_div(tokens(), width), tensor.shape(), width); }

  /// The element of `token` that has the other subscripts of `tiled`, a point in the tiles.
  std::vector<Expr> element(const Expr& token, At tiled) const {
    const std::vector<Expr> own = subscripts_of(of_tokens(tensor.shape()), token);
    auto next_own = own.begin();
    auto next_other = tiled.begin() + 1;
    std::vector<Expr> at;
    for (int axis = 0; axis < tensor.rank(); ++axis)
      at.push_back(has(axis) ? *next_own++ : is_one(tensor.shape()[axis]) ? 0 : *next_other++);
    return at;
  }

  /// Whether adjacent tokens are adjacent in the tensor itself.
  bool ends_with_tokens() const {
    return std::all_of(tensor.shape().begin() + axes.back() + 1, tensor.shape().end(), is_one);
  }
};

/// The axes of `source` by which `reader` reads its own token there, if it does at `at`.
std::optional<std::vector<int>> axes_read(const Tiling& reader, const Tensor& source, At at) {
  const std::vector<Axis> all = reader.tensor.op().axes();
  const Shape own = reader.of_tokens({all.begin(), all.end()});
  Tiling read{source, {}};
  for (int d = 0; d < source.rank(); ++d) {
    const auto is_in = [&](int axis) { return mentions(at[d], all[axis]); };
    if (!is_one(source.shape()[d]) && std::any_of(reader.axes.begin(), reader.axes.end(), is_in))
      read.axes.push_back(d);
  }
  const Shape from = read.of_tokens(source.shape());
  const Shape to = reader.of_tokens(reader.tensor.shape());
  if (from.empty() || !same_count(from, to)) return {};
  const Shape found = read.of_tokens(at);
  Shape reshaped = subscripts_of(from, flat_position(to, own));
  if ((same_shape(from, to) && same_shape(found, own)) || same_shape(found, reshaped))
    return read.axes;
  // That is how a reshape reads, if an axis of length 1 comes first.
  reshaped[0] = reshaped[0] % from[0];
  return same_shape(found, reshaped) ? std::optional(read.axes) : std::nullopt;
}

/// The element of `tiles` that has the token at `point`, in tiles of `width`, and the other
/// subscripts of `at`.
Expr read_tiles(const Tiling& tiling, const Tensor& tiles, At at, At point, int64_t width) {
  if (width == tiling.width) return tiles(tiling.arranged(point[0], at, point.back()));
  const Expr token = point[0] * width + point.back();
  const Expr tile = min(token / tiling.width, tiles.shape()[0] - 1);
  return tiles(tiling.arranged(tile, at, token % tiling.width));
}

double typical_size(const Tensor& tensor) { return typical_points(make_axes(tensor.shape())); }

/// Whether a tensor is a view in which the rows of another stay whole, as when heads are joined.
/// Packing it in a pass of its own saves storing it first.
bool only_moves_rows(const Tiling& tiling) {
  Tensor view = tiling.tensor;
  while (is_view(view) && view.op().label().note.type() != typeid(SharedNest)) {
    const Read read = reads_of(view.op())[0];
    if (read.subscripts.empty() ||
        read.subscripts.back().steps_with != std::vector{view.rank() - 1})
      return false;
    view = read.tensor;
  }
  return view != tiling.tensor && !tiling.ends_with_tokens();
}

class Tiler {
 public:
  Tiler(const Schedule& schedule, const std::vector<Tensor>& outputs, const Target& target)
      : target_(target) {
    for (const Stage& stage : schedule.stages()) bar_parts_of(stage.op());
    for (const Stage& stage : schedule.stages()) visit(stage.op());
    for (const Tensor& output : outputs) note_plain_read(output);
  }

  Restatements run() {
    weigh_regions();
    for (Member& member : members_) {
      if (!pays(member)) continue;
      member.tiles = member.nest != nullptr ? product_in_tiles(member) : in_tiles(member);
      if (member.is_read_plainly) restatements_.emplace_back(member.tensor, unpacked(member));
    }
    std::map<PackKey, int> readers;
    for (const TileUse& use : uses_) ++readers[key_of(source_of(use))];
    for (const TileUse& use : uses_) {
      const Tiling source = source_of(use);
      const bool is_shared = readers[key_of(source)] > 1 || packs_.count(key_of(source)) != 0;
      if (const Member* member = tiled_operand(use); member != nullptr && member->tiles.defined()) {
        feed(use, *member, member->tiles);
      } else if (only_moves_rows(source) || (is_shared && stays_in_cache(source.tensor))) {
        feed(use, source, packed(source));
      }
    }
    return std::move(restatements_);
  }

 private:
  /// A tensor of a region.
  struct Member : Tiling {
    /// If it is a product's result.
    const TileNest* nest = nullptr;
    /// The number of the latest product before it, whose width it has.
    size_t origin = 0;
    /// Leads to the one member that stands for the region, where it is null.
    Member* parent = nullptr;
    bool is_read_plainly = false;
    /// Of a region: the elements that are not transposed, less the cost of those that are unpacked.
    double gain = 0;
    bool feeds_product = false;
    Tensor tiles = {};
  };

  using PackKey = std::tuple<const void*, std::vector<int>, int64_t>;

  static PackKey key_of(const Tiling& tiling) {
    return {tiling.tensor.buffer().get(), tiling.axes, tiling.width};
  }

  static Member& region_of(Member& member) {
    Member* root = &member;
    while (root->parent != nullptr) root = root->parent;
    if (root != &member) member.parent = root;
    return *root;
  }

  static bool pays(Member& member) {
    const Member& region = region_of(member);
    return region.feeds_product && region.gain > 0;
  }

  Member* member_of(const Tensor& tensor) const {
    const auto found = by_op_.find(tensor.op().get());
    return found == by_op_.end() ? nullptr : found->second;
  }

  /// Null unless the operand is a member, and has the product's tokens.
  Member* tiled_operand(const TileUse& use) const {
    Member* member = member_of(use.operand);
    return member != nullptr && member->axes == std::vector{use.operand_axis} ? member : nullptr;
  }

  /// Scans, nests and extended sums count on their stages as they are.
  void bar_parts_of(const Operation& op) {
    const auto bar = [this](const std::vector<Tensor>& tensors) {
      for (const Tensor& tensor : tensors) barred_.insert(tensor.op().get());
    };
    if (op.kind() == Operation::Kind::kScan) {
      for (const Operation& member : members_of_scan(op)) barred_.insert(member.get());
    } else if (const auto* sums = std::any_cast<ExtendedSums>(&op.label().note)) {
      bar(op.outputs());
      bar(sums->stages);
    } else if (const LoopNest* nest = nest_of(op, target_)) {
      if (dynamic_cast<const MergingNest*>(nest) == nullptr) return bar(nest->stages());
      for (const Tensor& stage : nest->stages()) merging_.insert(stage.op().get());
    }
  }

  void visit(const Operation& op) {
    const LoopNest* nest = nest_of(op, target_);
    const auto* product = dynamic_cast<const TileNest*>(nest);
    const bool is_free = op.kind() == Operation::Kind::kCompute && barred_.count(op.get()) == 0;
    if (product != nullptr && is_free) return add_product(op, *product);
    const bool is_plain = nest == nullptr || dynamic_cast<const MergingNest*>(nest) != nullptr;
    if (is_free && is_plain && join_region(op)) return;
    // It is not yet known of a stage that packs whether its product takes tiles.
    for (const Tensor& input : op.inputs()) {
      if (member_of(input) != nullptr) plain_reads_.emplace_back(op.get(), input);
    }
  }

  void add_product(const Operation& op, const TileNest& nest) {
    const std::optional<TileUse> use = nest.tile_use();
    const Tensor result = op.outputs()[0];
    const auto has_unit_axis = [](const Tensor& x) {
      return std::any_of(x.shape().begin(), x.shape().end(), is_one);
    };
    if (!use || has_unit_axis(use->operand) || has_unit_axis(result)) return;
    uses_.push_back(*use);
    const Tiling tiling{result, {use->result_axis}, *constant_value(use->packed.shape().back())};
    by_op_[op.get()] = &members_.emplace_back(Member{tiling, &nest, uses_.size() - 1});
  }

  /// The tokens that `op` would have, going by the latest product before it.
  std::optional<Member> as_member(const Operation& op) const {
    std::optional<Member> best;
    for_each_read(op, [&](const Tensor& tensor, At at) {
      const Member* source = member_of(tensor);
      if (source == nullptr || (best && best->origin >= source->origin)) return;
      Member own{{op.outputs()[0], {}, source->width}, nullptr, source->origin};
      for (int axis = 0; axis < own.tensor.rank(); ++axis) {
        const auto is_in = [&](int d) { return mentions(at[d], op.axes()[axis]); };
        if (std::any_of(source->axes.begin(), source->axes.end(), is_in)) own.axes.push_back(axis);
      }
      if (axes_read(own, tensor, at) == source->axes) best = own;
    });
    // Rows of tokens that end within a vector could not be unpacked in vectors.
    if (best && best->axes.size() > 1 && best->ends_with_tokens() && best->shape().size() > 2)
      return {};
    return best;
  }

  bool join_region(const Operation& op) {
    const std::vector<Tensor> inputs = op.inputs();
    const auto is_member = [this](const Tensor& input) { return member_of(input) != nullptr; };
    // A token that stands for nothing must not choose an element.
    if (std::none_of(inputs.begin(), inputs.end(), is_member) || op.outputs().size() != 1 ||
        !std::all_of(op.reduce_axes().begin(), op.reduce_axes().end(), is_rectangular) ||
        gathers(op) || needs_serial_terms(op)) {
      return false;
    }
    const std::optional<Member> found = as_member(op);
    if (!found) return false;
    Member& member = *(by_op_[op.get()] = &members_.emplace_back(*found));
    for_each_read(op, [&](const Tensor& tensor, At at) {
      Member* source = member_of(tensor);
      if (source == nullptr) return;
      if (axes_read(member, tensor, at) != source->axes) return note_plain_read(tensor);
      Member& own = region_of(member);
      if (Member& other = region_of(*source); &other != &own) own.parent = &other;
    });
    return true;
  }

  void note_plain_read(const Tensor& tensor) {
    if (Member* member = member_of(tensor)) member->is_read_plainly = true;
  }

  bool stays_in_cache(const Tensor& tensor) const {
    return typical_size(tensor) * tensor.dtype().bytes() <=
           kCachedSize * static_cast<double>(target_.l2_bytes);
  }

  void weigh_regions() {
    std::unordered_set<Key> fed;
    for (const TileUse& use : uses_) {
      Member* operand = tiled_operand(use);
      if (operand == nullptr) continue;
      fed.insert(use.packed.op().get());
      region_of(*operand).gain += typical_size(use.operand);
      region_of(*operand).feeds_product = true;
    }
    for (const auto& [reader, tensor] : plain_reads_) {
      if (fed.count(reader) == 0) note_plain_read(tensor);
    }
    for (Member& member : members_) {
      double saved = member.nest != nullptr ? 1 : 0;
      if (member.is_read_plainly)
        saved -= stays_in_cache(member.tensor) ? kUnpackingCost : kUnpackingCostInMemory;
      region_of(member).gain += saved * typical_size(member.tensor);
    }
  }

  Tensor product_in_tiles(const Member& member) const {
    const Operation op = member.tensor.op();
    const Tensor& operand = uses_[member.origin].operand;
    const bool merges = merging_.count(operand.op().get()) != 0;
    std::vector<Tensor> stages = nest_of(op, target_)->stages();
    if (merges) stages.push_back(operand);
    // The operation owns the nest.
    const auto place = [op, nest = member.nest, operand, merges](const Placing& placing) {
      if (merges && is_part_of(operand, placing.schedule))
        placing.schedule[operand].compute_inline();
      nest->place_in_tiles(placing);
    };
    const auto total = [&](At at) {
      return member.nest->total(at[1], at[0] * member.width + at[2]);
    };
    return compute(member.shape(), total, with_nest(op.name(), make_nest(stages, place)));
  }

  Tensor in_tiles(const Member& member) {
    const Operation op = member.tensor.op();
    const std::vector<Axis> axes = make_axes(member.shape());
    const std::vector<Expr> point(axes.begin(), axes.end());
    const auto read = [&](const Tensor& tensor, At at) {
      const std::optional<std::vector<int>> tokens = axes_read(member, tensor, at);
      if (!tokens) return tensor(at);
      const Member* source = member_of(tensor);
      if (source != nullptr && source->axes == tokens)
        return read_tiles(*source, source->tiles, at, point, member.width);
      const Tiling plain{tensor, *tokens, member.width};
      return read_tiles(plain, packed(plain), at, point, member.width);
    };
    const Expr token = min(point[0] * member.width + point.back(), member.tokens() - 1);
    const Tensor tiles =
        restated(op, axes, member.element(token, point), read, {op.name(), "", InTiles()});
    // Tiles are the same however the axes of their tokens are merged or split.
    const Tensor source = tiles.op().inputs()[0];
    return is_view(tiles) && tiles.op().reads_pointwise(source) ? source : tiles;
  }

  /// A copy in tiles, which all that read the tensor so share.
  Tensor packed(const Tiling& plain) {
    Tensor& copy = packs_[key_of(plain)];
    if (copy.defined()) return copy;
    // A repeated token transposes as fast as any other, but along a row a mask costs less.
    const auto element = [&](At point) {
      const Expr token = point[0] * plain.width + point.back();
      if (!plain.ends_with_tokens())
        return plain.tensor(plain.element(min(token, plain.tokens() - 1), point));
      return select(token < plain.tokens(), plain.tensor(plain.element(token, point)),
                    constant(plain.tensor.dtype(), 0));
    };
    return copy = compute(plain.shape(), element, {"packed", "", InTiles()});
  }

  static Tensor unpacked(const Member& member) {
    const auto element = [&](At at) {
      const Expr token =
          flat_position(member.of_tokens(member.tensor.shape()), member.of_tokens(at));
      return member.tiles(member.arranged(token / member.width, at, token % member.width));
    };
    return compute(
        member.tensor.shape(), element,
        with_nest("unpacked", cpu::unpacking_nest(member.axes, member.width), kRestatementTag));
  }

  /// A product's operand, before its batch axes were merged.
  Tiling source_of(const TileUse& use) const {
    const Tiling merged{
        use.operand, {use.operand_axis}, *constant_value(use.packed.shape().back())};
    Tiling source = merged;
    if (merging_.count(use.operand.op().get()) == 0 || member_of(use.operand) != nullptr)
      return source;
    for_each_read(use.operand.op(), [&](const Tensor& tensor, At at) {
      if (const auto axes = axes_read(merged, tensor, at)) source = {tensor, *axes, merged.width};
    });
    return source;
  }

  void feed(const TileUse& use, const Tiling& source, const Tensor& tiles) {
    const Tensor& packed = use.packed;
    const auto element = [&](At point) {
      const std::vector<Expr> at(source.tensor.rank(), point[1]);
      const Expr found =
          read_tiles(source, tiles, at, point, *constant_value(packed.shape().back()));
      return use.convert ? use.convert(found) : cast(packed.dtype(), found);
    };
    restatements_.emplace_back(packed,
                               compute(packed.shape(), element, {"tiles", kRestatementTag}));
  }

  const Target& target_;
  std::unordered_set<Key> barred_;
  std::unordered_set<Key> merging_;
  std::vector<TileUse> uses_;
  /// Producers first.
  std::deque<Member> members_;
  std::unordered_map<Key, Member*> by_op_;
  std::vector<std::pair<Key, Tensor>> plain_reads_;
  std::map<PackKey, Tensor> packs_;
  Restatements restatements_;
};

}  // namespace

bool lies_in_tiles(const Operation& op) {
  return std::any_cast<InTiles>(&op.label().note) != nullptr;
}

bool is_restatement(const Operation& op) { return op.label().tag == kRestatementTag; }

Restatements choose_tiles(const Schedule& schedule, const std::vector<Tensor>& outputs,
                          const Target& target) {
  return Tiler(schedule, outputs, target).run();
}

}  // namespace tulle::topi
