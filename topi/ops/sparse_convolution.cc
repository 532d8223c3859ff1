// A tile of the result copies the patch of the input that it reads, one panel at a time. In that
// copy each entry of the filter is a fixed offset, and the tile's sums stay in registers.
#include "tulle/topi/sparse_convolution.h"

#include <algorithm>

#include "expect.h"
#include "formats/filter/filter.h"
#include "ops/convolution_tiling.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

using formats::FilterPanels;

class Definition {
 public:
  Definition(const Tensor& source, const LaidOutMatrix& filter, const FilterPanels& panels,
             const Tiling& tiling, DataType result_type)
      : source_(source),
        filter_(filter),
        panels_(panels),
        tile_(tiling),
        down_(tiling.down),
        across_(tiling.across),
        result_type_(result_type),
        type_(sum_type(result_type, result_type)),
        has_gaps_(panels.backward && type_.is_float() &&
                  panels.height * panels.width * down_.spread * across_.spread > 1) {}

  Tensor result(const std::string& name) const {
    formats::ConvolutionStages stages{patch()};
    stages.panel_sums = sum_runs(stages.patch);
    if (panels_.count > 1) stages.sums = sum_panels(stages.panel_sums);
    const int64_t outputs = std::max<int64_t>(panels_.outputs, 1);
    const auto element = [&](std::vector<Expr> at) {
      if (is_line()) at.insert(at.begin() + 2, 0);
      std::vector<Expr> place = {at[0], at[2] / tile_.rows, at[3] / tile_.columns, at[1] / outputs};
      if (!stages.sums.defined()) place.emplace_back(0);
      place.insert(place.end(), {at[1] % outputs, at[2] % tile_.rows, at[3] % tile_.columns});
      return cast(result_type_, (stages.sums.defined() ? stages.sums : stages.panel_sums)(place));
    };
    const Shape shape = of_rank(
        {source_.shape()[0], panels_.groups * panels_.outputs, down_.outputs, across_.outputs});
    return compute(shape, element, with_nest(name, formats::convolution_nest(panels_, stages)));
  }

 private:
  /// Four lengths or subscripts, without the rows' if an image is a line.
  std::vector<Expr> of_rank(std::vector<Expr> planar) const {
    if (is_line()) planar.erase(planar.begin() + 2);
    return planar;
  }

  /// Whether an image has one axis. It then counts as one row.
  bool is_line() const { return source_.rank() == 3; }

  std::vector<Axis> tile_axes(const Shape& rest, const std::vector<std::string>& rest_names) const {
    Shape shape = {source_.shape()[0], count_tiles(down_.outputs, tile_.rows),
                   count_tiles(across_.outputs, tile_.columns), panels_.groups};
    std::vector<std::string> names = {"image", "tile_row", "tile_column", "group"};
    shape.insert(shape.end(), rest.begin(), rest.end());
    names.insert(names.end(), rest_names.begin(), rest_names.end());
    return make_axes(shape, names);
  }

  Tensor patch() const {
    const std::vector<Axis> axes =
        tile_axes({panels_.count, tile_.patch_rows(tile_.rows) * panels_.row_taps, tile_.columns},
                  {"panel", "line", "j"});
    const int64_t width = panels_.width;
    const Expr line = axes[5] / panels_.row_taps;
    const Expr channel = axes[4] * panels_.channels + axes[5] % panels_.row_taps / width;
    const Expr y = (axes[1] * tile_.rows * down_.axis.stride - down_.axis.before) +
                   (tile_.shares_rows ? line
                                      : line / panels_.height * down_.axis.stride +
                                            line % panels_.height * down_.axis.dilation);
    const Expr x = (axes[2] * tile_.columns + axes[6]) * across_.axis.stride +
                   axes[5] % width * across_.axis.dilation - across_.axis.before;
    const auto is_inside = [](const Expr& at, const Expr& length, int64_t spread) {
      return at >= 0 && at < length * spread && at % spread == 0;
    };
    const Expr element = source_(of_rank(
        {axes[0], axes[3] * panels_.inputs + channel, y / down_.spread, x / across_.spread}));
    const Expr value = has_gaps_ ? cast(type_, element) + 0 : cast(type_, element);
    const Expr absent = constant(type_, has_gaps_ ? -0.0 : 0.0);
    // Apart, one is a branch, and the other a mask that serves the whole patch.
    const Expr has_row =
        channel < panels_.inputs && is_inside(y, is_line() ? 1 : source_.shape()[2], down_.spread);
    const Expr has_column = is_inside(x, source_.shape().back(), across_.spread);
    return compute(axes, {select(has_row, select(has_column, value, absent), absent)}, "patch")[0];
  }

  Tensor sum_runs(const Tensor& patch) const {
    const std::vector<Axis> axes = tile_axes(
        {panels_.count, panels_.outputs, tile_.rows, tile_.columns}, {"panel", "output", "i", "j"});
    // A gap adds nothing, unless it meets a value that is not finite. So one of two passes runs,
    // and only the second looks for gaps.
    const Axis pass = reduce_axis(0, 2, "pass");
    const RowEntries entries = panels_.run(filter_, axes[3], axes[4], axes[5],
                                           has_gaps_ ? pass == needed_pass()(Shape()) : Expr());
    const Expr line = entries.column + axes[6] * (tile_.row_step * panels_.row_taps);
    const Expr element = patch(axes[0], axes[1], axes[2], axes[3], axes[4], line, axes[7]);
    const Expr value = cast(type_, entries.value);
    if (!has_gaps_) return compute(axes, {sum(value * element, entries.axes)}, "panel_sums")[0];
    const Expr is_gap = (element == 0) & (1 / element < 0);
    const Expr factor = select(pass == 0, value, select(is_gap, 0, value));
    return compute(axes, {sum(factor * element, {pass, entries.axes[0]})}, "panel_sums")[0];
  }

  /// 1 if a value of the filter is not finite, and else 0.
  Tensor needed_pass() const {
    const Axis entry = reduce_axis(0, filter_.values.shape()[0], "entry");
    const Expr is_finite = elementwise_value("isfinite", {cast(type_, filter_.values(entry))});
    const Reducer either{[](const auto& a, const auto& b) { return std::vector{a[0] | b[0]}; },
                         [](const auto& types) { return std::vector{constant(types[0], 0)}; }};
    const Expr flag = cast(DataType::signed_int(32), !is_finite);
    return compute(make_axes({}), reduce(either, {flag}, {entry}), "needed_pass")[0];
  }

  Tensor sum_panels(const Tensor& panel_sums) const {
    const std::vector<Axis> axes =
        tile_axes({panels_.outputs, tile_.rows, tile_.columns}, {"output", "i", "j"});
    const Axis panel = reduce_axis(0, panels_.count, "panel");
    std::vector<Expr> at(axes.begin(), axes.end());
    at.insert(at.begin() + 4, panel);
    return compute(axes, {sum(panel_sums(at), {panel})}, "sums")[0];
  }

  const Tensor& source_;
  const LaidOutMatrix& filter_;
  const FilterPanels& panels_;
  const Tiling& tile_;
  const Sweep& down_;
  const Sweep& across_;
  DataType result_type_;
  DataType type_;
  /// Whether the patch has places that stand for no element: in a gradient, those between and
  /// around the outputs. They hold -0, and no element does.
  bool has_gaps_;
};

/// A filter in one direction.
class Filter {
 public:
  Filter(std::string user, const SparseOperand& w, const std::vector<int64_t>& kernel,
         const Convolution& geometry, bool backward)
      : user_(std::move(user)),
        w_(w),
        kernel_(kernel),
        geometry_(geometry),
        layout_(layout_for(kernel, geometry, backward)),
        panels_(layout_, w.length(0), w.length(1)) {}

  /// Those that it reads going forward.
  int64_t channels() const {
    return (panels_.backward ? panels_.outputs : panels_.inputs) * panels_.groups;
  }

  /// That of the convolution of `input`.
  Shape result_shape(const Shape& input) const {
    const Shape filters{w_.length(0), channels() / panels_.groups};
    return convolution_shape(user_, input, joined(filters, {kernel_.begin(), kernel_.end()}),
                             geometry_);
  }

  Tensor swept(const Tensor& source, const std::vector<Sweep>& sweeps, const Shape& shape,
               const Target& target) const {
    const DataType type = product_type(w_.dtype(), source.dtype());
    const Tiling tiling(sweeps, panels_, sum_type(type, type), target);
    Layout layout = layout_;
    layout.parameters["panel"] = tiling.panel;
    const FilterPanels panels(layout, w_.length(0), w_.length(1));
    // Images of other sizes then share the layout wherever their panels are the same.
    layout.parameters["panel"] = panels.channels;
    const std::optional<LaidOutMatrix> filter = w_.in_layout(layout, source.dtype());
    if (!filter) return placeholder(shape, type);
    return Definition(source, *filter, panels, tiling, type).result(user_);
  }

 private:
  static Layout layout_for(const std::vector<int64_t>& kernel, const Convolution& geometry,
                           bool backward) {
    if (kernel.empty() || kernel.size() > 2 || kernel.size() != geometry.axes.size()) {
      throw ValueError(
          "convolution: a sparse w needs one or two spatial axes, with a length of "
          "the kernel for each");
    }
    return {"filter",
            {{"height", kernel.size() == 2 ? kernel[0] : 1},
             {"width", kernel.back()},
             {"groups", geometry.groups},
             {"backward", backward},
             {"panel", 1}}};
  }

  std::string user_;
  const SparseOperand& w_;
  const std::vector<int64_t>& kernel_;
  const Convolution& geometry_;
  Layout layout_;
  FilterPanels panels_;
};

}  // namespace

Tensor sparse_convolution(const Tensor& x, const SparseOperand& w,
                          const std::vector<int64_t>& kernel, const Convolution& geometry,
                          const Target& target) {
  const Filter filter("sparse_convolution", w, kernel, geometry, false);
  const Shape shape = filter.result_shape(x.shape());
  std::vector<Sweep> sweeps;
  sweeps.reserve(kernel.size());
  for (size_t d = 0; d < kernel.size(); ++d)
    sweeps.push_back({geometry.axes[d], *constant_value(shape[d + 2])});
  return filter.swept(x, sweeps, shape, target);
}

Tensor sparse_convolution_backward_data(const Tensor& dy, const SparseOperand& w,
                                        const std::vector<int64_t>& size,
                                        const std::vector<int64_t>& kernel,
                                        const Convolution& geometry, const Target& target) {
  const std::string user = "sparse_convolution_backward_data";
  const Filter filter(user, w, kernel, geometry, true);
  expect_rank(user, "dy", dy, static_cast<int>(size.size()) + 2);
  const Shape input = joined({dy.shape()[0], filter.channels()}, {size.begin(), size.end()});
  const Shape shape = filter.result_shape(input);
  for (int d = 1; d < dy.rank(); ++d)
    expect_same(user, "a length of dy", dy.shape()[d], "that of the convolution", shape[d]);
  // The mirrored filter moves in single steps over dy, whose elements are a stride apart.
  std::vector<Sweep> sweeps;
  for (size_t d = 0; d < kernel.size(); ++d) {
    const ConvolutionAxis& axis = geometry.axes[d];
    const int64_t reach = (kernel[d] - 1) * axis.dilation;
    sweeps.push_back({{1, reach - axis.before, 0, axis.dilation}, size[d], axis.stride});
  }
  return filter.swept(dy, sweeps, input, target);
}

Tensor sparse_conv2d(const Tensor& images, const CompressedRows& weight, bool channels_last,
                     const Target& target) {
  expect_rank("sparse_conv2d", "dense_data", images, 4);
  const Tensor pixels = channels_last ? images : transpose(images, {{0, 2, 3, 1}});
  Shape shape = pixels.shape();
  const Tensor rows = reshape(pixels, {shape[0] * shape[1] * shape[2], shape[3]});
  const Tensor product = sparse_dense(rows, weight, false, target);
  shape[3] = product.shape()[1];
  const Tensor result = reshape(product, shape);
  return channels_last ? result : transpose(result, {{0, 3, 1, 2}});
}

}  // namespace tulle::topi
