#include "tulle/topi/padding.h"

#include <algorithm>

#include "shapes.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;
using Element = std::function<Expr(Values)>;

// Sums of widths and lengths below this cannot overflow.
constexpr int64_t kWidest = int64_t{1} << 60;
// The most reads that one element of a gradient is written out with.
constexpr int64_t kMostTerms = 81;

bool is_zero(const Expr& size) { return constant_value(size) == 0; }
bool is_known(const Expr& condition) { return constant_value(condition) == 1; }

/// An axis of the unpadded tensor, and its borders.
struct Bordered {
  Expr length;
  Expr before;
  Expr after;
  /// The elements at each end that a mirror leaves out.
  int skipped;

  bool is_padded() const { return !is_zero(before) || !is_zero(after); }
  /// The mirror images of position `i`, counted from the first element.
  Expr image_before(const Expr& i) const { return skipped - 1 - i; }
  Expr image_after(const Expr& i) const { return 2 * length - 1 - skipped - i; }
};

/// `shape` is that of the gradient if `is_padded`.
std::vector<Bordered> checked_axes(const std::string& user, const Shape& shape, bool is_padded,
                                   const std::vector<Ends>& widths, PadMode mode) {
  if (widths.size() != shape.size())
    throw ValueError(user, ": there are widths for ", widths.size(), " axes, not ", shape.size());
  std::vector<Bordered> axes;
  for (size_t d = 0; d < shape.size(); ++d) {
    Bordered axis{shape[d], to_index(widths[d].before), to_index(widths[d].after),
                  mode == PadMode::kReflect ? 1 : 0};
    const auto refuse = [&](const auto&... cause) {
      throw ValueError(user, ": pad_width is (", axis.before, ", ", axis.after, ") on axis ", d,
                       ", but ", cause...);
    };
    if (is_known(axis.before < 0) || is_known(axis.after < 0)) refuse("must not be negative");
    if (is_known(axis.before > kWidest) || is_known(axis.after > kWidest))
      refuse("no tensor can be so long");
    if (is_padded) axis.length = shape[d] - axis.before - axis.after;
    if (is_known(axis.length < 0)) refuse("that axis of dy has only length ", shape[d]);
    axes.push_back(axis);
    if (!axis.is_padded() || mode == PadMode::kConstant) continue;
    if (is_zero(axis.length)) refuse("that axis has no element to repeat");
    const Expr most = axis.length - axis.skipped;
    if (mode != PadMode::kEdge && (is_known(axis.before > most) || is_known(axis.after > most))) {
      refuse(mode == PadMode::kReflect ? "to reflect it must be below" : "it must not exceed",
             " the unpadded length, ", axis.length);
    }
  }
  return axes;
}

/// `inside`, or what belongs to the border in which position `i` lies.
Expr by_part(const Bordered& axis, const Expr& i, const Expr& before, Expr inside,
             const Expr& after) {
  if (!is_zero(axis.after)) inside = select(i < axis.length, inside, after);
  return is_zero(axis.before) ? inside : select(i < 0, before, inside);
}

/// The element that an edge or a mirror shows at position `i`.
Expr source_of(const Bordered& axis, const Expr& i, PadMode mode) {
  if (!axis.is_padded()) return i;
  const auto clamped = [&](const Expr& j) { return min(max(j, 0), axis.length - 1); };
  if (mode == PadMode::kEdge) return clamped(i);
  const Expr image = by_part(axis, i, axis.image_before(i), i, axis.image_after(i));
  // Where the widths are known to fit, a clamp changes nothing but spares the index check.
  const bool fits = is_known(max(axis.before, axis.after) <= axis.length - axis.skipped);
  return fits ? clamped(image) : image;
}

/// Folds the borders of a gradient onto its interior, one axis after another. It stays one
/// expression, so each element of the result gathers its own terms.
class Folding {
 public:
  explicit Folding(const Tensor& dy)
      : type_(dy.dtype().is_bool() ? DataType::signed_int(64) : working_type(dy.dtype())),
        shape_(dy.shape()),
        element_([dy, type = type_](Values at) { return cast(type, dy(at)); }) {}

  void fold(size_t d, const Bordered& axis, PadMode mode) {
    std::vector<Border> borders;
    if (mode == PadMode::kEdge) {
      borders = edges(d, axis);
    } else if (mode != PadMode::kConstant) {
      borders = mirrors(d, axis);
    }
    element_ = [=, own = element_, zero = constant(type_, 0)](Values at) {
      Expr total = own(moved(at, d, at[d] + axis.before));
      for (const Border& border : borders)
        total = total + select(border.reaches(at[d]), border.share(at), zero);
      return total;
    };
    shape_[d] = axis.length;
  }

  Tensor result(DataType type) const {
    return compute(shape_, [&](Values at) { return cast(type, element_(at)); }, "pad_backward");
  }

 private:
  /// Which positions a border adds to, and what.
  struct Border {
    std::function<Expr(const Expr&)> reaches;
    Element share;
  };

  static std::vector<Expr> moved(std::vector<Expr> at, size_t d, const Expr& position) {
    at[d] = position;
    return at;
  }

  std::vector<Border> edges(size_t d, const Bordered& axis) {
    const int64_t width = constant_value(axis.before + axis.after).value_or(kMostTerms);
    const bool is_narrow = width < kMostTerms / terms_ && constant_value(axis.before);
    std::vector<Border> borders;
    const auto add = [&](const Expr& edge, const Expr& first, const Expr& count) {
      if (is_zero(count)) return;
      borders.push_back({[=](const Expr& i) { return i == edge; },
                         is_narrow ? written_sum(d, first, constant_value(count).value_or(0))
                                   : reduced_sum(d, first, count)});
    };
    add(0, 0, axis.before);
    add(axis.length - 1, axis.before + axis.length, axis.after);
    terms_ *= is_narrow ? width + 1 : 1;
    return borders;
  }

  Element written_sum(size_t d, const Expr& first, int64_t count) const {
    return [=, term = element_](Values at) {
      Expr total = term(moved(at, d, first));
      for (int64_t k = 1; k < count; ++k) total = total + term(moved(at, d, first + k));
      return total;
    };
  }

  /// A wide edge is summed in the wide type, by a stage that is one element thick.
  Element reduced_sum(size_t d, const Expr& first, const Expr& count) const {
    const auto total = [&](Values at) {
      const Axis k = reduce_axis(0, count, "k");
      return sum(cast(total_type(type_), element_(moved(at, d, first + k))), {k});
    };
    const Tensor face = compute(moved(shape_, d, 1), total, "pad_backward.edge");
    return [=, type = type_](Values at) { return cast(type, face(moved(at, d, 0))); };
  }

  std::vector<Border> mirrors(size_t d, const Bordered& axis) {
    if (terms_ * 3 > kMostTerms) {
      const Tensor so_far = compute(shape_, element_, "pad_backward.part");
      element_ = [so_far](Values at) { return so_far(at); };
      terms_ = 1;
    }
    std::vector<Border> borders;
    const auto add = [&](const Expr& first, const Expr& count, auto image) {
      if (is_zero(count)) return;
      borders.push_back({[=](const Expr& i) { return (first <= i) & (i < first + count); },
                         [=, term = element_](Values at) {
                           return term(moved(at, d, (axis.*image)(at[d]) + axis.before));
                         }});
    };
    add(axis.skipped, axis.before, &Bordered::image_before);
    add(axis.length - axis.skipped - axis.after, axis.after, &Bordered::image_after);
    terms_ *= static_cast<int64_t>(borders.size()) + 1;
    return borders;
  }

  DataType type_;
  Shape shape_;
  Element element_;
  /// The reads of the gradient in `element_`.
  int64_t terms_ = 1;
};

}  // namespace

Tensor pad(const Tensor& x, const std::vector<Ends>& widths, PadMode mode,
           const std::vector<Ends>& values, const std::string& name) {
  const std::vector<Bordered> axes = checked_axes(name, x.shape(), false, widths, mode);
  if (!values.empty() && values.size() != axes.size())
    throw ValueError(name, ": there are values for ", values.size(), " axes, not ", axes.size());
  Shape shape;
  for (const Bordered& axis : axes) shape.push_back(axis.length + axis.before + axis.after);
  const auto element = [&](std::vector<Expr> at) {
    for (size_t d = 0; d < axes.size(); ++d) {
      at[d] = at[d] - axes[d].before;
      if (mode != PadMode::kConstant) at[d] = source_of(axes[d], at[d], mode);
    }
    const bool is_empty = std::any_of(x.shape().begin(), x.shape().end(), is_zero);
    Expr value = is_empty ? constant(x.dtype(), 0) : x(at);
    for (size_t d = 0; d < axes.size() && mode == PadMode::kConstant; ++d) {
      const Ends fill = values.empty() ? Ends() : values[d];
      value =
          by_part(axes[d], at[d], cast(x.dtype(), fill.before), value, cast(x.dtype(), fill.after));
    }
    return value;
  };
  return compute(shape, element, name);
}

Tensor pad_backward(const Tensor& dy, const std::vector<Ends>& widths, PadMode mode) {
  const std::vector<Bordered> axes = checked_axes("pad_backward", dy.shape(), true, widths, mode);
  Folding folding(dy);
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d].is_padded()) folding.fold(d, axes[d], mode);
  }
  return folding.result(dy.dtype());
}

}  // namespace tulle::topi
