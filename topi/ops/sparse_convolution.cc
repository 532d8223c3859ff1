// A tile of the result copies the patch of the input that it reads, one panel at a time. In that
// copy each entry of the filter is a fixed offset, and the tile's sums stay in registers.
#include "tulle/topi/sparse_convolution.h"

#include <algorithm>

#include "expect.h"
#include "formats/filter/filter.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

using formats::FilterPanels;

/// How the filter moves along one axis of a source whose elements are `spread` apart.
struct Sweep {
  ConvolutionAxis axis;
  int64_t outputs = 1;
  int64_t spread = 1;
};

struct Tile {
  int64_t rows = 1;
  int64_t columns = 1;
};

int64_t count_tiles(int64_t length, int64_t tile) { return (length + tile - 1) / tile; }

class Definition {
 public:
  Definition(const Tensor& source, const LaidOutMatrix& filter, const FilterPanels& panels,
             const std::vector<Sweep>& sweeps, DataType result_type, const Target& target)
      : source_(source),
        filter_(filter),
        panels_(panels),
        is_line_(sweeps.size() == 1),
        down_(is_line_ ? Sweep() : sweeps[0]),
        across_(sweeps.back()),
        height_(panels.height),
        shares_rows_(down_.axis.dilation == 1 && down_.axis.stride <= height_),
        row_step_(shares_rows_ ? down_.axis.stride : height_),
        result_type_(result_type),
        type_(sum_type(result_type, result_type)),
        has_gaps_(panels.backward && type_.is_float() &&
                  height_ * panels.width * down_.spread * across_.spread > 1),
        tile_(target.is_cuda() ? Tile() : choose_tile(target.vector_lanes(type_))) {}

  Tensor result(const std::string& name) const {
    formats::ConvolutionStages stages{patch()};
    stages.panel_sums = sum_runs(stages.patch);
    if (panels_.count > 1) stages.sums = sum_panels(stages.panel_sums);
    const int64_t outputs = std::max<int64_t>(panels_.outputs, 1);
    const auto element = [&](std::vector<Expr> at) {
      if (is_line_) at.insert(at.begin() + 2, 0);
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
    if (is_line_) planar.erase(planar.begin() + 2);
    return planar;
  }

  int64_t patch_rows(int64_t tile_rows) const { return (tile_rows - 1) * row_step_ + height_; }

  /// The one with the fewest loads, and of those the widest.
  Tile choose_tile(int64_t lanes) const {
    // A pointwise filter on large images waits for memory, which serves long pieces best.
    const bool streams = panels_.width * height_ == 1 && across_.axis.stride == 1 &&
                         down_.outputs >= 2048 / std::max<int64_t>(across_.outputs, 1);
    const int64_t most = streams ? 14 : 8;
    // Copying a vector, against using it for the entries that a tap typically has.
    constexpr double kCopyCost = 0.25;
    Tile best;
    double least = 0;
    for (int64_t vectors = most; vectors > 0; --vectors) {
      for (int64_t rows = 1; rows * vectors <= most; ++rows) {
        // An entry also loads its value and its tap, and few sums leave the adders waiting.
        const auto loads = static_cast<double>(std::max<int64_t>(rows * vectors + 2, 8) * height_);
        const double cost = static_cast<double>(count_tiles(down_.outputs, rows)) *
                            static_cast<double>(count_tiles(across_.outputs, vectors * lanes)) *
                            (loads + kCopyCost * static_cast<double>(patch_rows(rows) * vectors));
        if (least != 0 && cost >= least) continue;
        least = cost;
        best = {rows, vectors * lanes};
      }
    }
    return best;
  }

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
        tile_axes({panels_.count, patch_rows(tile_.rows) * panels_.row_taps, tile_.columns},
                  {"panel", "line", "j"});
    const int64_t width = panels_.width;
    const Expr line = axes[5] / panels_.row_taps;
    const Expr channel = axes[4] * panels_.channels + axes[5] % panels_.row_taps / width;
    const Expr y =
        (axes[1] * tile_.rows * down_.axis.stride - down_.axis.before) +
        (shares_rows_ ? line
                      : line / height_ * down_.axis.stride + line % height_ * down_.axis.dilation);
    const Expr x = (axes[2] * tile_.columns + axes[6]) * across_.axis.stride +
                   axes[5] % width * across_.axis.dilation - across_.axis.before;
    const auto is_inside = [](const Expr& at, const Expr& length, int64_t spread) {
      return at >= 0 && at < length * spread && at % spread == 0;
    };
    const Expr element = source_(of_rank(
        {axes[0], axes[3] * panels_.inputs + channel, y / down_.spread, x / across_.spread}));
    const Expr is_there = channel < panels_.inputs &&
                          is_inside(y, is_line_ ? 1 : source_.shape()[2], down_.spread) &&
                          is_inside(x, source_.shape().back(), across_.spread);
    const Expr value = cast(type_, element);
    return compute(axes,
                   {has_gaps_ ? select(is_there, value + 0, constant(type_, -0.0))
                              : select(is_there, value, constant(type_, 0))},
                   "patch")[0];
  }

  Tensor sum_runs(const Tensor& patch) const {
    const std::vector<Axis> axes = tile_axes(
        {panels_.count, panels_.outputs, tile_.rows, tile_.columns}, {"panel", "output", "i", "j"});
    // A gap adds nothing, unless it meets a value that is not finite. So one of two passes runs,
    // and only the second looks for gaps.
    const Axis pass = reduce_axis(0, 2, "pass");
    const RowEntries entries = panels_.run(filter_, axes[3], axes[4], axes[5],
                                           has_gaps_ ? pass == needed_pass()(Shape()) : Expr());
    const Expr line = entries.column + axes[6] * (row_step_ * panels_.row_taps);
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
  /// Whether an image has one axis. It then counts as one row.
  bool is_line_;
  Sweep down_;
  Sweep across_;
  int64_t height_;
  /// Whether the windows of a tile's rows overlap in the patch. They start `row_step_` apart.
  bool shares_rows_;
  int64_t row_step_;
  DataType result_type_;
  DataType type_;
  /// Whether the patch has places that stand for no element: in a gradient, those between and
  /// around the outputs. They hold -0, and no element does.
  bool has_gaps_;
  Tile tile_;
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
    const std::optional<LaidOutMatrix> filter = w_.in_layout(layout_, source.dtype());
    if (!filter) return placeholder(shape, type);
    return Definition(source, *filter, panels_, sweeps, type, target).result(user_);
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
             {"backward", backward}}};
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
