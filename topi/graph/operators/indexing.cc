// Operators that pick elements, or surround them with others.
#include <algorithm>
#include <numeric>

#include "expect.h"
#include "graph/operators/parts.h"
#include "shapes.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/padding.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/transform.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;
using At = const std::vector<Expr>&;

/// The places on an axis that a slice takes.
struct Range {
  int64_t first;
  int64_t count;
  int64_t step;

  /// Of Python's (start, stop, step), any of which may be none.
  static Range of(const Attribute& slice, int64_t length) {
    const Attribute::List& parts = slice.list(3);
    const int64_t step = parts[2].is_none() ? 1 : std::max(parts[2].integer(), -INT64_MAX);
    if (step == 0) throw ValueError("the step of a slice must not be 0");
    const int64_t low = step > 0 ? 0 : -1;
    const auto bound = [&](const Attribute& given, bool is_start) {
      if (given.is_none()) return is_start == (step > 0) ? low : length + low;
      const int64_t place = given.integer();
      return std::clamp(place < 0 ? place + length : place, low, length + low);
    };
    const int64_t first = bound(parts[0], true);
    const int64_t span = (bound(parts[1], false) - first) * (step > 0 ? 1 : -1);
    const int64_t count = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
    return {count > 0 ? first : 0, count, count > 1 ? step : 1};
  }
};

bool is_whole(const Attribute& slice) {
  const Attribute::List& parts = slice.list(3);
  return std::all_of(parts.begin(), parts.end(), std::mem_fn(&Attribute::is_none));
}

/// Gives the first place and the count of a slice whose bounds are formulas, or none. The code then
/// serves all lengths for which the bounds have the same signs and are cut off in the same way.
int64_t relate_formulas(Sizing& node, const Attribute::List& parts, const Length& length) {
  const int64_t step = std::clamp<int64_t>(parts[2].integer(), -INT32_MAX, INT32_MAX);
  if (step == 0) throw ValueError("the step of a slice must not be 0");
  Sizes& sizes = node.sizes;
  const int64_t low = step > 0 ? 0 : -1;
  const Length high{length.size + low, length.value + low};
  const auto bound = [&](const Attribute& given, bool is_start) {
    if (given.is_none()) return is_start == (step > 0) ? Length::of(low) : high;
    const Length place = node.formula(given);
    if (place.value >= 0) return sizes.lesser(sizes.greater(place, Length::of(0)), high);
    sizes.require(place, Length::of(-1));
    return sizes.greater({length.size + place.size, length.value + place.value}, Length::of(low));
  };
  const Length first = bound(parts[0], true);
  const Length last = bound(parts[1], false);
  const auto [from, to] = step > 0 ? std::pair(first, last) : std::pair(last, first);
  const Length span = sizes.greater({to.size - from.size, to.value - from.value}, Length::of(0));
  const int64_t stride = std::abs(step);
  node.give(first);
  node.give({(span.size + (stride - 1)) / stride, (span.value + stride - 1) / stride});
  return step;
}

/// The definition gets the first place and the count of each axis, and the attribute "steps".
void relate_slice(Sizing& node) {
  const Attribute slices = node.take("slices");
  std::vector<int64_t> steps;
  for (const Attribute& slice : slices.list(node.rank(0))) {
    const auto axis = static_cast<int>(steps.size());
    const Length length = node.length(0, axis);
    if (is_formula(slice.list(3)[0]) || is_formula(slice.list(3)[1])) {
      steps.push_back(relate_formulas(node, slice.list(), length));
      continue;
    }
    const auto [first, count, step] = Range::of(slice, length.value);
    const Attribute& start = slice.list()[0];
    // A constant start on an inner axis tells how the loads are aligned.
    const bool is_fixed = axis > 0 && !start.is_none() && start.integer() == first;
    node.give(is_fixed ? Length::of(first) : node.sizes.parameter(first, true));
    node.give(is_whole(slice) ? length : node.sizes.parameter(count));
    if (!is_whole(slice)) node.sizes.assume(length);
    steps.push_back(step);
  }
  node.attributes.set("steps", steps);
}

Results define_slice(C call) {
  const std::vector<int64_t> steps = call["steps"].integers();
  Shape shape;
  for (size_t d = 0; d < steps.size(); ++d) shape.push_back(call.lengths[2 * d + 1]);
  const auto element = [&](std::vector<Expr> at) {
    for (size_t d = 0; d < at.size(); ++d) at[d] = call.lengths[2 * d] + at[d] * steps[d];
    return call.x()(at);
  };
  return compute(shape, element, "strided_slice");
}

/// An axis of zeros that has the elements of `dy` at the places of `range`.
Value placed(Value dy, int axis, Range range, int64_t length) {
  auto [first, count, step] = range;
  if (step < 0) {
    dy = flipped(dy, axis);
    first += (count - 1) * step;
    step = -step;
  }
  if (step > 1) {
    std::vector<int> ends;
    for (int d = 0; d < dy.rank(); ++d) ends.push_back(d < axis ? d + 1 : d + 2);
    const Value spaced = padded(expand_dims(dy, {axis + 1}), axis + 1, 0, step - 1);
    dy = sliced(with_merged_axes(spaced, ends), axis, {}, 1 - step);
  }
  return padded(dy, axis, first, length - first - (count == 0 ? 0 : (count - 1) * step + 1));
}

Value of_slice(S s) {
  Value dy = s.dy();
  for (int axis = 0; axis < dy.rank(); ++axis) {
    const Attribute& slice = s["slices"].list()[axis];
    if (is_whole(slice)) continue;
    const int64_t length = s.x().length(axis);
    const Range range = Range::of(slice, length);
    if (range.count != length || range.step != 1) dy = placed(dy, axis, range, length);
  }
  return dy;
}

Results define_take(C call) {
  const Attribute& axis = call["axis"];
  return topi::take(call.x(), call.x(1),
                    axis.is_none() ? std::nullopt : std::optional(axis.axis()));
}

void relate_gather(Sizing& node) {
  std::vector<int> indices(node.count() - 1);
  std::iota(indices.begin(), indices.end(), 1);
  node.broadcast(indices);
}

/// NumPy's x[i, j, ...], with an array of integers for each leading axis.
Results define_gather(C call) {
  const Tensor& x = call.x();
  const int count = call.count() - 1;
  if (count > x.rank())
    throw ValueError("gather: there are ", count, " subscripts for ", x.rank(), " axes");
  std::vector<Shape> shapes;
  for (int i = 1; i <= count; ++i) {
    if (!call.x(i).dtype().is_signed())
      throw TypeError("gather: indices must be signed integers, but are ", call.x(i).dtype());
    shapes.push_back(call.x(i).shape());
  }
  const Shape outer = broadcast_shape(shapes, "gather");
  const auto element = [&](At at) {
    const auto rest = at.begin() + std::ptrdiff_t(outer.size());
    std::vector<Expr> subscripts;
    for (int d = 0; d < count; ++d) {
      const Expr index =
          to_index(call.x(d + 1)(broadcast_subscripts(shapes[d], {at.begin(), rest})));
      subscripts.push_back(select(index < 0, index + x.shape()[d], index));
    }
    return x(joined(subscripts, {rest, at.end()}));
  };
  return compute(joined(outer, {x.shape().begin() + count, x.shape().end()}), element, "gather");
}

Value of_take(S s) {
  const bool is_flat = s["axis"].is_none();
  const int axis = is_flat ? 0 : checked_axis(s.name, s["axis"].axis(), s.x().rank());
  const Value source = is_flat ? with_merged_axes(s.x(), {s.x().rank()}) : s.x();
  const Value sums = apply("take_backward", {s.dy(), s.other()},
                           {{"length", source.length(axis)}, {"axis", axis}});
  return is_flat ? reshaped_like(sums, s.x()) : sums;
}

void relate_rows_at(Sizing& node) {
  node.equal(node.length(0, 0), node.length(1, 0));
  node.give(node.sizes.parameter(node.take("length").integer()));
}

/// `take` multiplies by a matrix with a single one in each row, and this by its transpose.
Results define_rows_at(C call) {
  const Tensor& rows = call.x(0);
  const Tensor& indices = call.x(1);
  expect_rank(call.name, "rows", rows, 2);
  expect_rank(call.name, "indices", indices, 1);
  const Expr& count = indices.shape()[0];
  expect_same(call.name, "the number of rows", rows.shape()[0], "that of indices", count);
  const Tensor ones = compute({count}, [&](At) { return constant(rows.dtype(), 1); }, "ones");
  const Tensor offsets =
      compute({count + 1}, [&](At at) { return cast(indices.dtype(), at[0]); }, "offsets");
  // A failed check names it.
  const Tensor columns = compute({count}, [&](At at) { return indices(at); }, "indices");
  const std::vector<Tensor> turned =
      sparse_transpose({ones, columns, offsets, "take_backward"}, call.lengths[0], call.target);
  return spmm({turned[0], turned[1], turned[2], "take_backward"}, rows, call.target);
}

/// Each element sums `dy` over the places that "take" took it to.
std::vector<Value> expand_take_backward(const Application& application) {
  const std::string& user = application.op.name;
  const Value dy = densified(application[0], user);
  const Value indices = densified(application[1], user);
  if (!indices.dtype().is_integer())
    throw TypeError(user, ": indices must be integers, not ", indices.dtype());
  const int64_t count = application.attributes["length"].integer();
  const int first = checked_axis(user, application.attributes["axis"].axis(),
                                 std::max(dy.rank() - indices.rank(), 0) + 1);
  const int end = first + indices.rank();
  const runtime::Shape& shape = dy.type().shape;
  const runtime::Shape& taken = indices.type().shape;
  if (end > dy.rank() || !std::equal(taken.begin(), taken.end(), shape.begin() + first)) {
    throw ValueError(user, ": dy must have the shape ",
                     runtime::shape_text(taken.data(), indices.rank()), " of indices from axis ",
                     first, " on, but has shape ", runtime::shape_text(shape.data(), dy.rank()));
  }
  const Value floating = astype(dy, floating_type({dy.dtype()}));
  const Value blocks = swapped(with_merged_axes(floating, {first, end, dy.rank()}), 0, 1);
  Value flat = astype(with_merged_axes(indices, {indices.rank()}), DataType::signed_int(64));
  if (indices.dtype().is_signed()) flat = where((flat < 0) & (flat >= -count), flat + count, flat);
  const Value sums =
      apply("add_rows_at", {with_merged_axes(blocks, {1, 3}), flat}, {{"length", count}});
  runtime::Shape result;
  for (int axis = 0; axis <= dy.rank(); ++axis) {
    if (axis == first) result.push_back(count);
    if (axis < first || (axis >= end && axis < dy.rank())) result.push_back(dy.length(axis));
  }
  return {
      reshape(swapped(reshape(sums, {count, blocks.length(1), blocks.length(2)}), 0, 1), result)};
}

PadMode mode_of(const Attributes& attributes) {
  return static_cast<PadMode>(
      choice(attributes["mode"], {"constant", "edge", "reflect"}, "pad: mode"));
}

/// The definition gets the two widths of each axis.
template <bool kIsBackward>
void relate_pad(Sizing& node) {
  const Attribute widths = node.take("widths");
  const bool repeats = mode_of(node.attributes) != PadMode::kConstant;
  for (const Attribute& pair : widths.list()) {
    const Length length = node.length(0, static_cast<int>(node.lengths.size() / 2));
    Length both = Length::of(0);
    for (const int64_t width : pair.integers(2)) {
      const bool is_fixed = width <= Sizes::kLongestShort || width > INT32_MAX || repeats;
      const Length own = is_fixed ? Length::of(width) : node.sizes.parameter(width);
      node.give(own);
      if (width > 0)
        both = {both.size + own.size, both.value + std::min<int64_t>(width, 1LL << 61)};
    }
    if (repeats && both.value > 0) node.sizes.assume(length);
    // Which vectors of a row meet a border is then known.
    if (repeats && kIsBackward && both.value > 0 && &pair == &widths.list().back())
      node.sizes.fix(length);
    // The definition can then tell that a mirror stays inside, and that a gradient has elements.
    if ((repeats || kIsBackward) && both.value > 0) {
      const Length rest = node.sizes.parameter(length.value - both.value);
      node.equal(length, {rest.size + both.size, length.value});
    }
  }
}

std::vector<Ends> widths_of(C call) {
  std::vector<Ends> widths;
  for (size_t i = 0; i < call.lengths.size(); i += 2)
    widths.push_back({call.lengths[i], call.lengths[i + 1]});
  return widths;
}

/// The further operands are the values of the borders: none, one for all, or two for each axis.
Results define_pad(C call) {
  std::vector<Ends> fills;
  const auto value = [&](int i) { return call.x(call.count() == 2 ? 1 : i + 1)(Shape()); };
  if (call.count() > 2 && call.count() != 2 * call.x().rank() + 1)
    throw ValueError("pad: there must be one value, or two for each axis");
  for (int axis = 0; call.count() > 1 && axis < call.x().rank(); ++axis)
    fills.push_back({value(2 * axis), value(2 * axis + 1)});
  return pad(call.x(), widths_of(call), mode_of(call.attributes), fills);
}

Value of_border_value(S s) {
  constexpr DataType kMark = DataType::signed_int(8);
  std::vector<Argument> marks{
      apply("full_like", {s.operands[0]}, {{"value", 0}, {"dtype", kMark}})};
  for (int i = 1; i < std::ptrdiff_t(s.operands.size()); ++i)
    marks.emplace_back(s.y().builder().number({i == s.position, kMark, {}}, kMark));
  return where(graph::apply("pad", marks, s.attributes), s.dy(), 0);
}

}  // namespace

Value sliced(const Value& x, int axis, std::optional<int64_t> start, std::optional<int64_t> stop,
             int64_t step) {
  std::vector<std::vector<Attribute>> slices(x.rank(), std::vector<Attribute>(3));
  slices.at(axis) = {start, stop, step};
  return apply("slice", {x}, {{"slices", slices}});
}

Value padded(const Value& x, int axis, int64_t before, int64_t after, int fill) {
  std::vector<std::vector<int64_t>> widths(x.rank(), {0, 0});
  widths.at(axis) = {before, after};
  return apply("pad", {x, x.builder().number({fill, x.dtype(), {}}, x.dtype())},
               {{"widths", widths}, {"mode", "constant"}});
}

void add_indexing(Table& table) {
  const auto define_pad_backward = [](C call) {
    return pad_backward(call.x(), widths_of(call), mode_of(call.attributes));
  };
  table.insert(
      table.end(),
      {{"slice", "d*", "slices", relate_slice, define_slice, {of_slice, nullptr}},
       {"take_backward", "aa", "length axis", nullptr, nullptr, {}, expand_take_backward},
       {"pad",
        "d|d*",
        "widths mode",
        relate_pad<false>,
        define_pad,
        {[](S s) { return apply("pad_backward", {s.dy()}, s.attributes); }, of_border_value}},
       {"pad_backward", "d", "widths mode", relate_pad<true>, define_pad_backward, {[](S s) {
          return apply("pad", {s.dy()}, s.attributes);
        }}}});
  for (Operator op : {Operator{"take", "dd", "axis", nullptr, define_take, {of_take, nullptr}},
                      Operator{"gather", "dd*", "", relate_gather, define_gather},
                      Operator{"add_rows_at",
                               "dd",
                               "length",
                               relate_rows_at,
                               define_rows_at,
                               {[](S s) { return take(s.dy(), s.other(), 0); }, nullptr}}}) {
    op.takes_indices = true;
    table.push_back(std::move(op));
  }
}

}  // namespace tulle::topi::graph
