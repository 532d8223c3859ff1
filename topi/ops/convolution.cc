// Each convolution is a matrix product whose right operand is the image's windows, which exist only
// as packed tiles. Groups too narrow to fill a tile are plain sums.
#include "tulle/topi/convolution.h"

#include <algorithm>
#include <utility>

#include "expect.h"
#include "schedule/loop_nest.h"
#include "shapes.h"
#include "tulle/topi/dense.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;
using Element = std::function<Expr(Values)>;

Shape from(const Shape& shape, int first) { return {shape.begin() + first, shape.end()}; }
Shape spatial(const Shape& shape) { return from(shape, 2); }
int64_t known(const Expr& length) { return constant_value(length).value_or(-1); }
bool is_empty(const Shape& shape) { return known(element_count(shape)) == 0; }

Tensor zeros(const Shape& shape, DataType type) {
  return compute(shape, [&](Values) { return constant(type, 0); }, "zeros");
}

/// The sum of `term` over all subscripts of `shape`.
Expr sum_over(const Shape& shape, const Element& term) {
  std::vector<Axis> axes;
  for (const Expr& length : shape) axes.push_back(reduce_axis(0, length, "k"));
  return sum(term({axes.begin(), axes.end()}), axes);
}

/// Whether a group has too few `rows` to pay for packing, and is short enough to be summed as is.
bool is_narrow(const Expr& rows, const Expr& depth) {
  return known(rows) <= 2 && known(depth) <= 1024;
}

/// The windows that a filter sees of an image.
struct Windows {
  Windows(const Tensor& x, const Shape& outputs, const Shape& taps, const Convolution& geometry)
      : image(x), lengths(spatial(x.shape())), axes(geometry.axes) {
    Shape shape = {x.shape()[0], x.shape()[1]};
    bool is_inside = true;
    for (size_t d = 0; d < axes.size(); ++d) {
      shape.push_back((outputs[d] - 1) * axes[d].stride + (taps[d] - 1) * axes[d].dilation + 1);
      is_inside &= axes[d].before == 0 && known(shape.back()) <= known(x.shape()[d + 2]);
    }
    if (is_inside) return;
    const auto padded = [&](Values at) {
      const Expr element = x(joined({at[0], at[1]}, unpadded(spatial(at))));
      return select(is_element(spatial(at)), element, constant(x.dtype(), 0));
    };
    image = compute(shape, padded, "convolution.padded");
  }

  std::vector<Expr> unpadded(std::vector<Expr> at) const {
    for (size_t d = 0; d < axes.size(); ++d) at[d] = at[d] - axes[d].before;
    return at;
  }

  /// Whether a position is no padding.
  Expr is_element(Values at) const {
    Expr inside = constant(DataType::boolean(), 1);
    for (size_t d = 0; d < axes.size(); ++d)
      inside = inside && at[d] - axes[d].before >= 0 && at[d] - axes[d].before < lengths[d];
    return inside;
  }

  std::vector<Expr> position(Values output, Values tap) const {
    std::vector<Expr> at;
    for (size_t d = 0; d < axes.size(); ++d)
      at.push_back(output[d] * axes[d].stride + tap[d] * axes[d].dilation);
    return at;
  }

  Expr operator()(const Expr& n, const Expr& channel, Values output, Values tap) const {
    return image(joined({n, channel}, position(output, tap)));
  }

  Tensor image;   ///< With its padding.
  Shape lengths;  ///< Without it.
  std::vector<ConvolutionAxis> axes;
};

bool is_strided(const Convolution& geometry) {
  return std::any_of(geometry.axes.begin(), geometry.axes.end(),
                     [](const ConvolutionAxis& axis) { return axis.stride > 1; });
}

/// For images whose planes are the rows of the product `sums`, which then takes in what follows.
class PlanesNest final : public LoopNest {
 public:
  PlanesNest(const Tensor& sums, const LoopNest& product)
      : LoopNest({sums, product.stages()[0], product.stages()[1]}), product_(product) {}

  /// Null unless `sums` is one stage.
  static SharedNest around(const Tensor& sums) {
    const LoopNest* product = nest_of(sums.op(), Target());
    return product != nullptr ? std::make_shared<PlanesNest>(sums, *product) : nullptr;
  }

  bool suits(const Target& target) const override { return !target.is_cuda(); }

  Tensor place(const Placing& placing) const override {
    const Tensor& sums = stages()[0];
    Stage result = placing.result();
    const std::vector<Axis> axes = result.op().axes();
    result.split(axes[1], sums.shape()[2]);
    result.fuse({axes.begin() + 2, axes.end()});
    const FusedGroup group{placing.group.result, sums};
    return product_.place({placing.schedule, group, placing.target, placing.choices});
  }

 private:
  /// The label of `sums` owns it.
  const LoopNest& product_;
};

/// The unrounded sums, of `shape`. `weight` takes a group, a filter and a channel within that
/// group, and a tap.
Tensor correlate(const Windows& windows, const Element& weight, const Shape& taps,
                 const Shape& shape, const Convolution& geometry, DataType type) {
  const Shape outputs = spatial(shape);
  const Expr filters = shape[1] / geometry.groups;
  const Expr channels = windows.image.shape()[1] / geometry.groups;
  const Shape depth = joined({channels}, taps);
  const auto wide = [&](const Expr& value) { return cast(working_type(type), value); };
  if (is_narrow(filters, element_count(depth))) {
    const auto element = [&](Values at) {
      const Expr group = at[1] / filters;
      return sum_over(depth, [&](Values k) {
        return wide(weight(joined({group, at[1] % filters}, k))) *
               wide(windows(at[0], group * channels + k[0], spatial(at), from(k, 1)));
      });
    };
    return compute(shape, element, "convolution.sums");
  }

  // Columns numbered like the image's elements read it contiguously. Those that fall between two
  // rows of the result are wasted, so there must be few.
  const Shape pitch = spatial(windows.image.shape());
  Shape last;
  for (const Expr& length : outputs) last.push_back(length - 1);
  const Expr span = flat_position(pitch, last) + 1;
  const bool is_flat = !is_strided(geometry) && known(span) / 2 < known(element_count(outputs));
  const auto left = [&](Values batch, const Expr& filter, const Expr& k) {
    return wide(weight(joined({batch[1], filter}, subscripts_of(depth, k))));
  };
  const auto right = [&](Values batch, const Expr& k, const Expr& column) {
    const std::vector<Expr> term = subscripts_of(depth, k);
    const Expr channel = batch[1] * channels + term[0];
    if (!is_flat)
      return wide(windows(batch[0], channel, subscripts_of(outputs, column), from(term, 1)));
    const Expr first = flat_position(pitch, windows.position(Shape(taps.size(), 0), from(term, 1)));
    return wide(windows.image(joined({batch[0], channel}, subscripts_of(pitch, first + column))));
  };
  const Tensor sums = contract({{shape[0], geometry.groups},
                                filters,
                                is_flat ? span : element_count(outputs),
                                element_count(depth),
                                left,
                                right},
                               "convolution.sums");
  const auto element = [&](Values at) {
    return sums(at[0], at[1] / filters, at[1] % filters,
                flat_position(is_flat ? pitch : outputs, spatial(at)));
  };
  const bool has_gaps = is_flat && !provably_equal(span, element_count(outputs));
  return compute(shape, element,
                 with_nest("convolution.images", has_gaps ? nullptr : PlanesNest::around(sums)));
}

/// As `correlate`, where the zeros around the image are no operands, and so must not meet a weight
/// that is not finite.
Tensor correlate_inside(const Tensor& x, const Element& weight, const Shape& taps,
                        const Shape& shape, const Convolution& geometry, DataType type) {
  constexpr int64_t kMostWrittenOut = 16;
  const Windows windows(x, spatial(shape), taps, geometry);
  if (windows.image == x || !type.is_float())
    return correlate(windows, weight, taps, shape, geometry, type);
  const Expr filters = shape[1] / geometry.groups;
  const Expr channels = x.shape()[1] / geometry.groups;
  const auto term = [&](const Tensor& image, Values at, Values k) {
    const Expr group = at[1] / filters;
    std::vector<Expr> position = windows.position(spatial(at), from(k, 1));
    const Expr inside = windows.is_element(position);
    if (image == x) position = windows.unpadded(position);
    const Expr factor = cast(working_type(type), weight(joined({group, at[1] % filters}, k)));
    const Expr element =
        cast(working_type(type), image(joined({at[0], group * channels + k[0]}, position)));
    return select(inside, factor * element, 0);
  };

  // Lowering frees the middle of such an element-wise stage from its conditions.
  const Shape depth = joined({channels}, taps);
  const int64_t count = known(element_count(depth));
  if (is_narrow(filters, count) && count <= kMostWrittenOut) {
    const auto written_out = [&](Values at) {
      Expr total = constant(working_type(type), 0);
      for (int64_t k = 0; k < count; ++k) total = total + term(x, at, subscripts_of(depth, k));
      return total;
    };
    return compute(shape, written_out, "convolution.sums");
  }

  // Such a weight shows all over its plane, which is then summed again.
  const Tensor sums = correlate(windows, weight, taps, shape, geometry, type);
  const auto first_is_finite = [&](Values at) {
    return elementwise_value("isfinite", {sums(joined(at, Shape(taps.size(), 0)))});
  };
  const Tensor is_sound = compute({shape[0], shape[1]}, first_is_finite, "convolution.is_sound");
  const auto if_unsound = [&](Values at) {
    return sum_over(joined({select(is_sound(at[0], at[1]), 0, channels)}, taps),
                    [&](Values k) { return term(windows.image, at, k); });
  };
  const Tensor again = compute(shape, if_unsound, "convolution.again");
  const auto chosen = [&](Values at) {
    return select(is_sound(at[0], at[1]), sums(at), again(at));
  };
  return compute(shape, chosen, "convolution.chosen");
}

/// For each element of an input of `shape`, the sum of `term` over the outputs and taps that meet
/// there, and over `count` more. It takes the input's subscripts, that number, the output and tap.
Tensor collect(const Shape& shape, const Shape& outputs, const Shape& taps, const Expr& count,
               const Convolution& geometry,
               const std::function<Expr(Values, const Expr&, Values, Values)>& term) {
  // Elements a stride apart meet the same taps and adjacent outputs, so they are summed together.
  const int64_t phases = std::min(geometry.axes.back().stride, known(shape.back()));
  Shape by_phase = shape;
  by_phase.back() = phases;
  by_phase.push_back(ceil_div(shape.back(), phases));
  const auto element = [&](std::vector<Expr> at) {
    at[shape.size() - 1] = at[shape.size() - 1] + at.back() * phases;
    at.pop_back();
    std::vector<Axis> axes = {reduce_axis(0, count, "k")};
    std::vector<Expr> output;
    std::vector<Expr> tap;
    Expr meet = constant(DataType::boolean(), 1);
    for (size_t d = 0; d < taps.size(); ++d) {
      const ConvolutionAxis& axis = geometry.axes[d];
      const Expr position = at[d + 2] + axis.before;
      // Without dilation, the taps that can meet a position are a stride apart.
      const int64_t step = axis.dilation == 1 ? axis.stride : 1;
      axes.push_back(reduce_axis(0, ceil_div(taps[d], step), "tap"));
      tap.push_back(axes.back() * step + position % step);
      const Expr start = position - tap[d] * axis.dilation;
      output.push_back(step > 1 ? position / step - axes.back() : start / axis.stride);
      meet = meet && tap[d] < taps[d] && output[d] >= 0 && output[d] < outputs[d];
      if (step == 1) meet = meet && start % axis.stride == 0;
    }
    const Expr value = term(at, axes[0], output, tap);
    return sum(select(meet, value, constant(value.type(), 0)), axes);
  };
  const Tensor sums = compute(by_phase, element, "convolution.phases");
  const auto interleaved = [&](std::vector<Expr> at) {
    const Expr position = std::exchange(at.back(), at.back() % phases);
    return sums(joined(at, {position / phases}));
  };
  return compute(shape, interleaved, "convolution.collected");
}

Tensor rounded(const Tensor& sums, DataType type, const std::string& name) {
  if (sums.dtype() == type) return sums;
  return compute(sums.shape(), [&](Values at) { return cast(type, sums(at)); }, name);
}

void expect_shape(const std::string& caller, const char* role, const Tensor& tensor,
                  const Shape& shape) {
  if (!same_shape(shape, tensor.shape())) {
    throw ValueError(caller, ": ", role, " must have shape ", shape_text(shape), ", but has shape ",
                     shape_text(tensor.shape()));
  }
}

void expect_within(const std::string& caller, const char* role, int64_t value, int64_t least) {
  if (value < least || value > INT32_MAX)
    throw ValueError(caller, ": ", role, " must be from ", least, " to 2^31 - 1, but is ", value);
}

std::string name_of(const Convolution& geometry, const char* suffix) {
  return "conv" + std::to_string(geometry.axes.size()) + "d" + suffix;
}

}  // namespace

Shape convolution_shape(const std::string& caller, const Shape& input, const Shape& filter,
                        const Convolution& geometry) {
  const auto expect_lengths = [&](const char* role, const Shape& shape, int first) {
    if (shape.size() != geometry.axes.size() + 2) {
      throw ValueError(caller, ": the ", role, " must have ", geometry.axes.size() + 2,
                       " axes, but has shape ", shape_text(shape));
    }
    for (const Expr& length : from(shape, first)) {
      if (known(length) >= 0 && known(length) < int64_t{1} << 60) continue;
      throw ValueError(caller, ": the ", role, " has shape ", shape_text(shape), ", but ", length,
                       " is not a constant from 0 to 2^60 - 1");
    }
  };
  expect_lengths("input", input, 1);
  expect_lengths("filter", filter, 0);
  const int64_t groups = geometry.groups;
  expect_within(caller, "groups", groups, 1);
  for (const auto& [count, what] : {std::pair(input[1], "channels"), {filter[0], "filters"}}) {
    if (known(count) % groups == 0) continue;
    throw ValueError(caller, ": groups is ", groups, ", which does not divide the ", count, " ",
                     what);
  }
  if (known(input[1]) / groups != known(filter[1])) {
    throw ValueError(caller, ": the filter has ", filter[1], " channels, but the input has ",
                     input[1], " and groups is ", groups);
  }
  Shape shape = {input[0], filter[0]};
  for (const auto& [stride, before, after, dilation] : geometry.axes) {
    expect_within(caller, "stride", stride, 1);
    expect_within(caller, "dilation", dilation, 1);
    expect_within(caller, "padding", before, 0);
    expect_within(caller, "padding", after, 0);
    const size_t d = shape.size();
    const int64_t padded = before + known(input[d]) + after;
    const int64_t taps = known(filter[d]);
    if (taps == 0) throw ValueError(caller, ": the filter's kernel is empty along axis ", d);
    if (padded == 0 || taps - 1 > (padded - 1) / dilation) {
      throw ValueError(caller, ": the filter's kernel of ", taps, " with dilation ", dilation,
                       " is larger than the padded input, of length ", padded, " along axis ", d);
    }
    shape.emplace_back((padded - 1 - (taps - 1) * dilation) / stride + 1);
  }
  return shape;
}

Tensor convolution(const Tensor& x, const Tensor& w, const std::optional<Tensor>& bias,
                   const Convolution& geometry) {
  const std::string name = name_of(geometry, "");
  const Shape shape = convolution_shape(name, x.shape(), w.shape(), geometry);
  const DataType type = common_type(x.dtype(), w.dtype());
  const auto weight = [&](Values at) {
    return w(joined({at[0] * (shape[1] / geometry.groups) + at[1]}, from(at, 2)));
  };
  const Shape taps = spatial(w.shape());
  const Tensor sums =
      is_empty(x.shape()) || is_empty(shape)
          ? zeros(shape, type)
          : correlate({x, spatial(shape), taps, geometry}, weight, taps, shape, geometry, type);
  if (!bias) return rounded(sums, type, name);
  expect_shape(name, "bias", *bias, {shape[1]});
  const DataType biased = common_type(type, bias->dtype());
  return compute(shape, [&](Values at) { return cast(biased, sums(at) + (*bias)(at[1])); }, name);
}

Tensor convolution_backward_data(const Tensor& dy, const Tensor& w, const Shape& input_shape,
                                 const Convolution& geometry) {
  const std::string name = name_of(geometry, "_backward_data");
  expect_shape(name, "dy", dy, convolution_shape(name, input_shape, w.shape(), geometry));
  const DataType type = common_type(dy.dtype(), w.dtype());
  if (is_empty(input_shape) || is_empty(dy.shape())) return zeros(input_shape, type);
  const Shape taps = spatial(w.shape());
  const Shape outputs = spatial(dy.shape());
  const Expr filters = w.shape()[0] / geometry.groups;
  const Expr& channels = w.shape()[1];

  // Without a stride, this is a convolution with the mirrored filter.
  if (!is_strided(geometry)) {
    Convolution back = geometry;
    for (size_t d = 0; d < taps.size(); ++d)
      back.axes[d].before = (known(taps[d]) - 1) * back.axes[d].dilation - back.axes[d].before;
    const auto weight = [&](Values at) {
      std::vector<Expr> source = {at[0] * filters + at[2], at[1]};
      for (size_t d = 0; d < taps.size(); ++d) source.push_back(taps[d] - 1 - at[d + 3]);
      return w(source);
    };
    return rounded(correlate_inside(dy, weight, taps, input_shape, back, type), type, name);
  }

  // With one, that would mostly multiply zeros. So each element collects its share of each window.
  const auto wide = [&](const Expr& value) { return cast(working_type(type), value); };
  if (is_narrow(filters, element_count(taps))) {
    const auto product = [&](Values at, const Expr& k, Values output, Values tap) {
      const Expr filter = at[1] / channels * filters + k;
      return wide(w(joined({filter, at[1] % channels}, tap))) *
             wide(dy(joined({at[0], filter}, output)));
    };
    return rounded(collect(input_shape, outputs, taps, filters, geometry, product), type, name);
  }
  const Shape window = from(w.shape(), 1);
  const auto left = [&](Values batch, const Expr& row, const Expr& k) {
    return wide(w(joined({batch[1] * filters + k}, subscripts_of(window, row))));
  };
  const auto right = [&](Values batch, const Expr& k, const Expr& column) {
    return wide(dy(joined({batch[0], batch[1] * filters + k}, subscripts_of(outputs, column))));
  };
  const Tensor shares = contract({{input_shape[0], geometry.groups},
                                  element_count(window),
                                  element_count(outputs),
                                  filters,
                                  left,
                                  right},
                                 "convolution.shares");
  const auto share = [&](Values at, const Expr&, Values output, Values tap) {
    return shares(at[0], at[1] / channels, flat_position(window, joined({at[1] % channels}, tap)),
                  flat_position(outputs, output));
  };
  return rounded(collect(input_shape, outputs, taps, 1, geometry, share), type, name);
}

Tensor convolution_backward_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                                   const Convolution& geometry) {
  const std::string name = name_of(geometry, "_backward_filter");
  expect_shape(name, "dy", dy, convolution_shape(name, x.shape(), filter_shape, geometry));
  const DataType type = common_type(x.dtype(), dy.dtype());
  if (is_empty(x.shape()) || is_empty(dy.shape())) return zeros(filter_shape, type);
  const Windows windows(x, spatial(dy.shape()), spatial(filter_shape), geometry);
  const Expr filters = filter_shape[0] / geometry.groups;
  const Shape window = from(filter_shape, 1);
  const Shape depth = joined({x.shape()[0]}, spatial(dy.shape()));
  const auto gradient = [&](const Expr& filter, Values k) {
    return cast(working_type(type), dy(joined({k[0], filter}, from(k, 1))));
  };
  const auto input = [&](const Expr& group, Values at, Values k) {
    return cast(working_type(type),
                windows(k[0], group * window[0] + at[0], from(k, 1), from(at, 1)));
  };
  if (is_narrow(filters, element_count(window))) {
    const auto element = [&](Values at) {
      return sum_over(depth, [&](Values k) {
        return cast(total_type(type), gradient(at[0], k) * input(at[0] / filters, from(at, 1), k));
      });
    };
    return rounded(compute(filter_shape, element, "convolution.sums"), type, name);
  }
  const auto left = [&](Values batch, const Expr& filter, const Expr& k) {
    return gradient(batch[0] * filters + filter, subscripts_of(depth, k));
  };
  const auto right = [&](Values batch, const Expr& k, const Expr& column) {
    return input(batch[0], subscripts_of(window, column), subscripts_of(depth, k));
  };
  const Tensor sums = contract(
      {{geometry.groups}, filters, element_count(window), element_count(depth), left, right},
      "convolution.sums");
  const auto element = [&](Values at) {
    return cast(type, sums(at[0] / filters, at[0] % filters, flat_position(window, from(at, 1))));
  };
  return compute(filter_shape, element, name);
}

}  // namespace tulle::topi
