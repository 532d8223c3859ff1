// Operators that give elements another shape.
//
// In the attribute "shape", an item that is none stands for the operand's length on that axis, and
// one that is a list is a formula (Sizing::formula), for which further operands lend their lengths.
#include "shapes.h"

#include <algorithm>
#include <numeric>

#include "graph/operators/parts.h"
#include "tulle/topi/transform.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

/// Absent if the product is too large.
std::optional<int64_t> product_of(const Lengths& lengths) {
  int64_t product = 1;
  for (const Length& length : lengths) {
    if (__builtin_mul_overflow(product, length.value, &product)) return {};
  }
  return product;
}

Length count_of(const Lengths& lengths) {
  Shape shape;
  for (const Length& length : lengths) shape.push_back(length.size);
  return {element_count(shape), product_of(lengths).value_or(0)};
}

/// Takes the attribute "shape". The size of an item that is a number is left undefined.
Lengths take_shape(Sizing& node) {
  Lengths shape;
  const Attribute given = node.take("shape");
  for (const Attribute& item : given.list()) {
    const auto axis = static_cast<int>(shape.size());
    if (item.is_none()) checked_axis("shape", axis, node.rank(0));
    shape.push_back(item.is_none()     ? node.length(0, axis)
                    : is_formula(item) ? node.formula(item)
                                       : Length{{}, item.integer()});
  }
  return shape;
}

/// Finds the sizes of a run of a reshape's axes, which holds the elements of the axes `from`.
void relate_run(Sizing& node, const Lengths& from, Lengths& to, const Length* open, bool is_last) {
  const auto is_unknown = [](const Length& x) { return !x.size.defined() && x.value != 1; };
  auto rest = std::find_if(to.begin(), to.end(), is_unknown);
  for (auto each = to.begin(); each != to.end(); ++each) {
    if (&*each == open) rest = each;
  }
  Shape known;
  for (auto each = to.begin(); each != to.end(); ++each) {
    if (each == rest) continue;
    // A width that is split off, such as that of a head, is that of the innermost loop.
    const bool is_width = is_last && each + 1 == to.end();
    if (!each->size.defined())
      *each = is_width ? Length::of(each->value) : node.sizes.parameter(each->value);
    known.push_back(node.sizes.resolved(each->size));
  }
  const Shape whole{node.sizes.resolved(count_of(from).size)};
  if (rest != to.end()) {
    rest->size = missing_length(whole, known);
    if (!same_count(whole, joined(known, {rest->size}))) *rest = node.sizes.parameter(rest->value);
  }
  // Merged axes are told apart by dividing, which cancels out for two that lie together in memory.
  Lengths merged;
  std::copy_if(from.begin(), from.end(), std::back_inserter(merged),
               [](const Length& length) { return length.value != 1; });
  if (node.are_stored[0] && merged.size() == 2) {
    if (is_last && node.sizes.is_checked()) return;
  } else if (node.sizes.is_checked()) {
    for (size_t i = 1; i < merged.size(); ++i) node.sizes.fix(merged[i]);
  }
  node.equal(count_of(from), count_of(to));
}

Results define_reshape(C call) {
  const bool is_related = call.attributes.find("is_related") != nullptr;
  return is_related ? with_shape(call.x(), call.lengths) : topi::reshape(call.x(), call.lengths);
}

void relate_reshape(Sizing& node) {
  const Lengths& from = node.shapes[0];
  Lengths to = take_shape(node);
  const auto is_open = [](const Length& x) { return x.value == -1 && !x.size.defined(); };
  const auto open = static_cast<size_t>(std::find_if(to.begin(), to.end(), is_open) - to.begin());
  const Lengths given = to;
  const int64_t count = product_of(from).value_or(0);
  if (open < to.size()) to[open].value = count / std::max<int64_t>(-product_of(to).value_or(0), 1);
  const bool are_positive = std::all_of(to.begin(), to.end(), [](auto& x) { return x.value > 0; });
  if (!are_positive || product_of(to) != count) {
    // It has no elements, or the definition will say what is wrong.
    node.fix(0);
    for (const Length& length : given) {
      if (length.size.defined()) node.sizes.fix(length);
      node.give(Length::of(length.value));
    }
    return;
  }
  node.attributes.set("is_related", true);
  // Each shortest run of axes that holds as many elements in both is related by itself.
  size_t input = 0;
  for (size_t output = 0; output < to.size();) {
    const size_t start = output;
    Lengths taken;
    Lengths made{to[output++]};
    while (product_of(taken) != product_of(made)) {
      if (product_of(taken) < product_of(made)) {
        taken.push_back(from[input++]);
      } else {
        made.push_back(to[output++]);
      }
    }
    relate_run(node, taken, made, open >= start && open < output ? &made[open - start] : nullptr,
               output == to.size());
    for (const Length& length : made) node.give(length);
  }
}

void relate_broadcast(Sizing& node) {
  const Lengths shape = take_shape(node);
  const auto rank = static_cast<int>(shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    const Length own = node.length(0, axis - rank);
    Length length = shape[axis];
    if (!length.size.defined())
      length = own.value == length.value ? own : node.sizes.parameter(length.value);
    node.equal(own, length);
    node.give(length);
  }
}

Results define_expand_dims(C call) {
  Tensor x = call.x();
  for (const int axis : call["axes"].axes()) x = topi::expand_dims(x, axis);
  return x;
}

Value of_transpose(S s) {
  const std::vector<int> axes = s["axes"].axes();
  std::vector<int> back(axes.size());
  for (int d = 0; d < s.y().rank(); ++d) back[checked_axis(s.name, axes[d], s.y().rank())] = d;
  return transpose(s.dy(), back);
}

void relate_concatenate(Sizing& node) {
  const int along = checked_axis("concatenate", node.attributes["axis"].axis(), node.rank(0));
  for (int part = 1; part < node.count(); ++part) {
    for (int axis = 0; axis < node.rank(0); ++axis) {
      if (axis != along) node.equal(node.length(0, axis), node.length(part, axis));
    }
  }
}

Results define_concatenate(C call) {
  const DataType dtype = promoted(call.types());
  std::vector<Tensor> parts;
  for (int i = 0; i < call.count(); ++i) parts.push_back(in_type(dtype, call.x(i)));
  return topi::concatenate(parts, call["axis"].axis());
}

Value of_concatenate(S s) {
  const int axis = checked_axis(s.name, s["axis"].axis(), s.y().rank());
  int64_t start = 0;
  for (int i = 0; i < s.position; ++i) start += s.operands[i].length(axis);
  return sliced(s.dy(), axis, start, start + s.x().length(axis));
}

Results define_full(C call) {
  const Expr value = constant(call["dtype"].dtype(), call["value"].integer());
  return compute(call.x().shape(), [&](const std::vector<Expr>&) { return value; }, "full");
}

/// `shape` is for `x`, and `read` gives the number for an axis. Leading lengths that `x` has stay
/// its own, and the next is what is left, so that the graph relies on few numbers.
Value reshaped(const Value& x, const runtime::Shape& shape,
               const std::function<int64_t(int)>& read) {
  const runtime::Shape& own = x.type().shape;
  const bool is_empty = std::count(own.begin(), own.end(), 0) != 0;
  const auto kept = std::mismatch(shape.begin(), shape.end(), own.begin(), own.end()).first;
  const auto open = std::find_if(kept, shape.end(), [](int64_t length) { return length != 1; });
  std::vector<Attribute> lengths(kept - shape.begin());
  for (auto length = kept; length != shape.end(); ++length)
    lengths.emplace_back(length == open && !is_empty ? -1 : read(static_cast<int>(lengths.size())));
  return apply("reshape", {x}, {{"shape", lengths}});
}

/// Zeros above or below the diagonal "k" of the last two axes.
Results define_triangle(C call) {
  const Tensor& x = call.x();
  const bool is_lower = call["lower"].flag();
  if (x.rank() < 2)
    throw ValueError(is_lower ? "tril" : "triu", ": x needs 2 axes, but has ", x.rank());
  const auto element = [&](const std::vector<Expr>& at) {
    const Expr offset = at.back() - at[at.size() - 2];
    const int64_t k = call["k"].integer();
    return select(is_lower ? offset <= k : offset >= k, x(at), constant(x.dtype(), 0));
  };
  return compute(x.shape(), element, "triangle");
}

}  // namespace

Value swapped(const Value& x, int first, int second) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[checked_axis("swap", first, x.rank())],
            order[checked_axis("swap", second, x.rank())]);
  return transpose(x, order);
}

Value reshaped_like(const Value& x, const Value& model) {
  return reshaped(x, model.type().shape, [&](int axis) { return model.length(axis); });
}

Value with_merged_axes(const Value& x, const std::vector<int>& ends) {
  const auto merged = [&](int run, bool reads) {
    int64_t length = 1;
    for (int axis = run == 0 ? 0 : ends[run - 1]; axis < ends[run]; ++axis)
      length *= reads ? x.length(axis) : x.type().shape[axis];
    return length;
  };
  runtime::Shape shape;
  for (size_t run = 0; run < ends.size(); ++run)
    shape.push_back(merged(static_cast<int>(run), false));
  return shape == x.type().shape ? x
                                 : reshaped(x, shape, [&](int run) { return merged(run, true); });
}

void add_shapes(Table& table) {
  table.insert(
      table.end(),
      {{"reshape",
        "d*",
        "shape",
        relate_reshape,
        define_reshape,
        {[](S s) { return reshaped_like(s.dy(), s.x()); }, nullptr}},
       {"broadcast_to",
        "d*",
        "shape",
        relate_broadcast,
        [](C call) { return broadcast_to(call.x(), call.lengths); },
        {passed, nullptr}},
       {"triangle", "d", "lower k", nullptr, define_triangle, {[](S s) {
          return apply("triangle", {s.dy()}, s.attributes);
        }}},
       {"transpose",
        "d",
        "axes",
        nullptr,
        [](C call) { return topi::transpose(call.x(), call["axes"].axes()); },
        {of_transpose}},
       {"expand_dims", "d", "axes", nullptr, define_expand_dims, {[](S s) {
          return squeeze(s.dy(), s["axes"].axes());
        }}},
       {"squeeze",
        "d",
        "axis",
        nullptr,
        [](C call) { return topi::squeeze(call.x(), call["axis"].axes()); },
        {[](S s) { return expand_dims(s.dy(), s["axis"].axes()); }}},
       {"concatenate", "d*", "axis", relate_concatenate, define_concatenate, {of_concatenate}},
       {"full_like", "d", "value dtype", nullptr, define_full, {nullptr}}});
}

}  // namespace tulle::topi::graph
