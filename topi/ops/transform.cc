#include "tulle/topi/transform.h"

#include <algorithm>

#include "expect.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

template <typename Item>
std::vector<Item> part(const std::vector<Item>& items, size_t begin, size_t end) {
  return {items.begin() + static_cast<ptrdiff_t>(begin),
          items.begin() + static_cast<ptrdiff_t>(end)};
}

/// The subscripts in `from` of the element `at` of `to`. Each shortest run of axes that holds as
/// many elements in both is converted by itself, so that an axis that stays is read directly.
std::vector<Expr> reshaped_subscripts(const Shape& from, const Shape& to, Values at) {
  if (from.empty()) return {};
  size_t inputs = from.size();
  size_t outputs = to.size();
  for (size_t i = from.size(); i-- > 1;) {
    for (size_t o = to.size() + 1; o-- > 0;) {
      if (same_count(part(from, 0, i), part(to, 0, o))) std::tie(inputs, outputs) = std::pair(i, o);
    }
  }
  std::vector<Expr> subscripts = subscripts_of(
      part(from, 0, inputs), flat_position(part(to, 0, outputs), part(at, 0, outputs)));
  const std::vector<Expr> rest = reshaped_subscripts(
      part(from, inputs, from.size()), part(to, outputs, to.size()), part(at, outputs, at.size()));
  subscripts.insert(subscripts.end(), rest.begin(), rest.end());
  return subscripts;
}

/// A slice's bound within [low, low + length]; `open` if there is none.
Expr slice_bound(const std::optional<Expr>& bound, const Expr& length, int low, const Expr& open) {
  // No axis is this long, and sums with it cannot overflow.
  constexpr int64_t kEndless = int64_t{1} << 60;
  if (!bound) return open;
  const Expr given = to_index(*bound);
  const int64_t known = constant_value(given).value_or(0);
  if (known >= kEndless || provably_equal(given, length)) return length + low;
  if (known <= -kEndless) return low;
  return select(given < 0, max(given + length, low), min(given, length + low));
}

}  // namespace

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  const Shape both = broadcast_shape({x.shape(), shape}, "broadcast_to");
  if (!same_shape(both, shape)) {
    throw ValueError("broadcast_to: the shape ", shape_text(x.shape()), " does not broadcast to ",
                     shape_text(shape));
  }
  return compute(
      shape, [&](Values at) { return x(broadcast_subscripts(x.shape(), at)); }, "broadcast_to");
}

Tensor transpose(const Tensor& x, const std::optional<std::vector<int>>& axes) {
  if (axes && axes->size() != x.shape().size())
    throw ValueError("transpose: axes must list all ", x.rank(), " axes, but has ", axes->size());
  if (axes) axis_flags("transpose", *axes, x.rank());
  Transposition moved{x, {}};
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    moved.axes.push_back(axes ? checked_axis("transpose", (*axes)[d], x.rank()) : x.rank() - 1 - d);
    shape.push_back(x.shape()[moved.axes.back()]);
  }
  return compute(shape, [&](Values at) { return x(moved.subscripts(at)); },
                 {"transpose", "", moved});
}

Tensor with_shape(const Tensor& x, const Shape& shape, const char* name) {
  if (constant_value(element_count(shape)) == 0)
    return compute(shape, [&](Values) { return constant(x.dtype(), 0); }, name);
  return compute(
      shape, [&](Values at) { return x(reshaped_subscripts(x.shape(), shape, at)); }, name);
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const auto is_open = [](const Expr& length) { return constant_value(length) == -1; };
  Shape known = shape;
  known.erase(std::remove_if(known.begin(), known.end(), is_open), known.end());
  if (known.size() + 1 < shape.size())
    throw ValueError("reshape: only one length may be -1, but the shape is ", shape_text(shape));
  Shape lengths = shape;
  std::replace_if(lengths.begin(), lengths.end(), is_open, missing_length(x.shape(), known));
  if (!same_count(x.shape(), lengths)) {
    throw ValueError("reshape: the elements of shape ", shape_text(x.shape()), " do not fill ",
                     shape_text(shape));
  }
  return with_shape(x, lengths, "reshape");
}

Tensor expand_dims(const Tensor& x, int axis, int count) {
  constexpr int kMaxCount = 64;
  if (count < 0 || count > kMaxCount)
    throw ValueError("expand_dims: num_newaxis must be from 0 to ", kMaxCount, ", but is ", count);
  Shape shape = x.shape();
  shape.insert(shape.begin() + checked_axis("expand_dims", axis, x.rank() + 1), count, 1);
  return with_shape(x, shape, "expand_dims");
}

Tensor squeeze(const Tensor& x, const std::optional<std::vector<int>>& axes) {
  const std::vector<bool> listed =
      axis_flags("squeeze", axes.value_or(std::vector<int>()), x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    const Expr& length = x.shape()[d];
    if (listed[d] && !is_one(length))
      throw ValueError("squeeze: axis ", d, " must have length 1, but has length ", length);
    if (axes ? !listed[d] : !is_one(length)) shape.push_back(length);
  }
  return with_shape(x, shape, "squeeze");
}

Tensor concatenate(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) throw ValueError("concatenate: there are no tensors");
  Shape shape = tensors[0].shape();
  const int d = checked_axis("concatenate", axis, tensors[0].rank());
  std::vector<Expr> starts = {0};
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == tensors[0].rank()) shape[d] = tensor.shape()[d];
    if (!same_shape(shape, tensor.shape())) {
      throw ValueError("concatenate: the shapes ", shape_text(tensors[0].shape()), " and ",
                       shape_text(tensor.shape()), " must differ only along axis ", d);
    }
    starts.push_back(starts.back() + shape[d]);
  }
  shape[d] = starts.back();
  // Halving keeps the choice among many tensors shallow.
  const std::function<Expr(Values, size_t, size_t)> among = [&](Values at, size_t begin,
                                                                size_t end) {
    const size_t middle = (begin + end) / 2;
    if (middle != begin)
      return select(at[d] < starts[middle], among(at, begin, middle), among(at, middle, end));
    std::vector<Expr> within = at;
    within[d] = at[d] - starts[begin];
    return tensors[begin](within);
  };
  return compute(shape, [&](Values at) { return among(at, 0, tensors.size()); }, "concatenate");
}

Tensor strided_slice(const Tensor& x, const std::vector<Slice>& slices) {
  if (slices.size() > x.shape().size())
    throw ValueError("strided_slice: there are ", slices.size(), " slices for rank ", x.rank());
  Shape shape = x.shape();
  std::vector<Expr> firsts;
  for (const auto& [begin, end, stride] : slices) {
    if (stride == 0) throw ValueError("strided_slice: the stride of axis ", firsts.size(), " is 0");
    Expr& length = shape[firsts.size()];
    const bool rises = stride > 0;
    const Expr first = slice_bound(begin, length, rises ? 0 : -1, rises ? 0 : length - 1);
    const Expr last = slice_bound(end, length, rises ? 0 : -1, rises ? length : -1);
    const Expr span = rises ? last - first : first - last;
    const Expr reach = provably_equal(span, length) ? length : max(span, 0);
    length = (reach - 1) / (rises ? stride : -std::max(stride, -INT64_MAX)) + 1;
    firsts.push_back(first);
  }
  const auto element = [&](std::vector<Expr> at) {
    for (size_t d = 0; d < firsts.size(); ++d) at[d] = firsts[d] + at[d] * slices[d].stride;
    return x(at);
  };
  return compute(shape, element, "strided_slice");
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  if (!indices.dtype().is_integer())
    throw TypeError("take: indices must be integers, but are ", indices.dtype());
  const size_t begin = axis ? checked_axis("take", *axis, x.rank()) : 0;
  // The axes that one index stands for.
  const Shape indexed = axis ? Shape{x.shape()[begin]} : x.rank() == 0 ? Shape{1} : x.shape();
  const Tensor source = x.rank() == 0 ? reshape(x, indexed) : x;
  Shape shape = part(source.shape(), begin + indexed.size(), source.shape().size());
  shape.insert(shape.begin(), indices.shape().begin(), indices.shape().end());
  shape.insert(shape.begin(), x.shape().begin(), x.shape().begin() + static_cast<ptrdiff_t>(begin));
  const auto element = [&](Values at) {
    const size_t end = begin + indices.shape().size();
    Expr index = to_index(indices(part(at, begin, end)));
    if (indices.dtype().is_signed())
      index = select(index < 0, index + element_count(indexed), index);
    std::vector<Expr> subscripts = part(at, 0, begin);
    for (Values more : {subscripts_of(indexed, index), part(at, end, at.size())})
      subscripts.insert(subscripts.end(), more.begin(), more.end());
    return source(subscripts);
  };
  return compute(shape, element, "take");
}

Tensor take_or_zero(const Tensor& values, const Tensor& numbers) {
  expect_rank("take_or_zero", "values", values, 1);
  if (!numbers.dtype().is_integer())
    throw TypeError("take_or_zero: numbers must be integers, but have dtype ", numbers.dtype());
  const auto value = [&](Values at) {
    const Expr number = to_index(numbers(at));
    return select(number > 0 && number <= values.shape()[0], values(number - 1),
                  constant(values.dtype(), 0));
  };
  return compute(numbers.shape(), value, "take_or_zero");
}

}  // namespace tulle::topi
