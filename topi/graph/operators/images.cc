// Convolutions and pooling, and their gradients. Most lengths of images are constants.
//
// The attribute "axes" of a convolution has the stride, the padding before and after, and the
// dilation of each spatial axis.
#include "graph/operators/parts.h"
#include "shapes.h"
#include "tulle/topi/pooling.h"
#include "tulle/topi/sparse_convolution.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

Convolution geometry_of(C call) {
  Convolution geometry{{}, call["groups"].integer()};
  for (const Attribute& axis : call["axes"].list()) {
    const std::vector<int64_t> numbers = axis.integers(4);
    geometry.axes.push_back({numbers[0], numbers[1], numbers[2], numbers[3]});
  }
  return geometry;
}

Shape shape_of(const Attribute& lengths) {
  const std::vector<int64_t> numbers = lengths.integers();
  return {numbers.begin(), numbers.end()};
}

/// An operand, in the type that all promote to.
Tensor promoted_operand(C call, int position) {
  return in_type(promoted(call.types()), call.x(position));
}

/// The operand `kImages` has the batch, and the others are weights.
template <int kImages>
void fix_all_but_batch(Sizing& node) {
  for (int operand = 0; operand < node.count(); ++operand) {
    const bool is_sparse = kImages == 1 && operand == 0;
    node.fix(operand, operand == kImages ? 1 : 0, is_sparse ? 2 : runtime::kMaxRank);
  }
}

void relate_two_batches(Sizing& node) {
  node.equal(node.length(0, 0), node.length(1, 0));
  node.fix(0, 1);
  node.fix(1, 1);
}

Results define_convolution(C call) {
  const Tensor x = promoted_operand(call, 0);
  const Tensor w = promoted_operand(call, 1);
  const auto bias = call.count() > 2 ? std::optional(promoted_operand(call, 2)) : std::nullopt;
  return convolution(x, w, bias, geometry_of(call));
}

Results define_backward_data(C call) {
  const Tensor dy = promoted_operand(call, 0);
  checked_axis(call.name, 0, dy.rank());
  return convolution_backward_data(dy, promoted_operand(call, 1),
                                   joined({dy.shape()[0]}, shape_of(call["image"])),
                                   geometry_of(call));
}

Results define_backward_filter(C call) {
  const Tensor x = promoted_operand(call, 0);
  return convolution_backward_filter(x, promoted_operand(call, 1), shape_of(call["shape"]),
                                     geometry_of(call));
}

Results define_sparse(C call) {
  const Attribute* size = call.attributes.find("size");
  const Convolution geometry = geometry_of(call);
  const std::vector<int64_t> kernel = call["kernel"].integers();
  const Tensor x = promoted_operand(call, 1);
  if (size == nullptr) return sparse_convolution(x, call.matrix(), kernel, geometry, call.target);
  return sparse_convolution_backward_data(x, call.matrix(), size->integers(), kernel, geometry,
                                          call.target);
}

/// The lengths of `x` from axis `first` on.
std::vector<int64_t> lengths_from(const Value& x, int first) {
  std::vector<int64_t> lengths;
  for (int axis = first; axis < x.rank(); ++axis) lengths.push_back(x.length(axis));
  return lengths;
}

/// `first`, and then the step's geometry.
Attributes with_geometry(S s, Attributes first = {}) {
  return first.set("axes", s["axes"]).set("groups", s["groups"]);
}

// The three are each other's gradients.

Value convolved(S s, const Value& x, const Value& w) {
  if (!w.is_sparse()) return apply("convolution", {x, w}, with_geometry(s));
  return apply("sparse_convolution", {w, x}, with_geometry(s, {{"kernel", s["kernel"]}}));
}

Value of_images(S s, const Value& dy, const Value& w) {
  if (!w.is_sparse()) {
    return apply("convolution_backward_data", {dy, w},
                 with_geometry(s, {{"image", lengths_from(s.x(), 1)}}));
  }
  return apply("sparse_convolution_backward_data", {w, dy},
               with_geometry(s, {{"size", lengths_from(s.x(), 2)}, {"kernel", s["kernel"]}}));
}

Value of_filters(S s, const Value& x, const Value& dy) {
  std::vector<int64_t> shape = lengths_from(s.x(), 0);
  if (s.x().is_sparse()) {
    shape = s["kernel"].integers();
    shape.insert(shape.begin(), {dy.length(1), x.length(1) / s["groups"].integer()});
  }
  const Value dense =
      apply("convolution_backward_filter", {x, dy}, with_geometry(s, {{"shape", shape}}));
  return s.x().is_sparse() ? at_each_entry(s.x(), reshaped_like(dense, s.x())) : dense;
}

Value images_for_dy(S s) { return of_images(s, s.dy(), s.other()); }
Value filters_for_dy(S s) { return of_filters(s, s.other(), s.dy()); }
Value convolved_dy(S s) { return convolved(s, s.dy(), s.other()); }
Value filters_for_dx(S s) { return of_filters(s, s.dy(), s.other()); }

Value of_bias(S s) {
  std::vector<int> axes = sorted_axes(s.name, {}, s.y().rank());
  axes.erase(axes.begin() + 1);
  return sum(s.dy(), axes);
}

/// "windows" has the size of the result alone. Or it has the pairs for the kernel, the stride and
/// the padding before and after; then "cut" or "dropped"; and whether an average counts the
/// padding.
Pooling pooling_of(C call) {
  const auto pair = [](const Attribute& given) {
    const std::vector<int64_t> numbers = given.integers(2);
    return Pooling::Pair{numbers[0], numbers[1]};
  };
  Pooling pooling{call["is_max"].flag()};
  pooling.name = call["user"].text();
  if (call["windows"].list().size() == 1) {
    pooling.output_size = pair(call["windows"].list()[0]);
    return pooling;
  }
  const Attribute::List& windows = call["windows"].list(3);
  const Attribute::List& pairs = windows[0].list(4);
  pooling.kernel = pair(pairs[0]);
  pooling.stride = pair(pairs[1]);
  pooling.before = pair(pairs[2]);
  pooling.after = pair(pairs[3]);
  pooling.overhang =
      static_cast<Overhang>(choice(windows[1], {"dropped", "cut"}, "pool: overhang"));
  pooling.counts_padding = windows[2].flag();
  return pooling;
}

void relate_pool(Sizing& node) {
  // Other averages, other adaptive windows and the gradients gain from constant lengths.
  const Attribute::List& windows = node.attributes["windows"].list();
  const bool is_global = windows.size() == 1 && windows[0].integers() == std::vector<int64_t>{1, 1};
  const bool is_sliding_max = windows.size() > 1 && node.attributes["is_max"].flag();
  const bool is_fixed =
      node.count() > 1 || !(is_global || is_sliding_max) || !node.sizes.is_checked();
  for (int operand = 0; operand < node.count(); ++operand) {
    node.equal(node.length(0, 0), node.length(operand, 0));
    node.equal(node.length(0, 1), node.length(operand, 1));
    if (is_fixed) node.fix(operand, 2);
  }
}

Results define_pool(C call) {
  const Pooling pooling = pooling_of(call);
  const DataType dtype = floating_type(call.types());
  const Tensor x = pooling.is_max ? call.x() : in_type(dtype, call.x());
  return call.count() == 1 ? pool(x, pooling)
                           : pool_gradient(x, in_type(dtype, call.x(1)), pooling);
}

Value of_pool_backward(S s) {
  if (s["is_max"].flag()) throw no_gradient("the gradient of max pooling");
  return apply("pool", {s.dy()}, s.attributes);
}

}  // namespace

void add_images(Table& table) {
  table.insert(table.end(),
               {{"convolution",
                 "dd|d",
                 "axes groups",
                 fix_all_but_batch<0>,
                 define_convolution,
                 {images_for_dy, filters_for_dy, of_bias}},
                {"convolution_backward_data",
                 "dd",
                 "image axes groups",
                 fix_all_but_batch<0>,
                 define_backward_data,
                 {convolved_dy, filters_for_dx}},
                {"convolution_backward_filter",
                 "dd",
                 "shape axes groups",
                 relate_two_batches,
                 define_backward_filter,
                 {[](S s) { return of_images(s, s.other(), s.dy()); },
                  [](S s) { return convolved(s, s.other(), s.dy()); }}},
                {"sparse_convolution",
                 "sd",
                 "kernel axes groups",
                 fix_all_but_batch<1>,
                 define_sparse,
                 {filters_for_dy, images_for_dy}},
                {"sparse_convolution_backward_data",
                 "sd",
                 "size kernel axes groups",
                 fix_all_but_batch<1>,
                 define_sparse,
                 {filters_for_dx, convolved_dy}},
                {"pool", "d", "user is_max windows", relate_pool, define_pool, {[](S s) {
                   return apply("pool_backward", {s.x(), s.dy()}, s.attributes);
                 }}},
                {"pool_backward",
                 "dd",
                 "user is_max windows",
                 relate_pool,
                 define_pool,
                 {nullptr, of_pool_backward}}});
}

}  // namespace tulle::topi::graph
