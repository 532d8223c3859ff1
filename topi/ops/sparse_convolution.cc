// A tile of the result copies the patch of the input that it reads, one panel at a time. In that
// copy each entry of the filter is a fixed offset, and the tile's sums stay in registers.
#include "ops/sparse_convolution.h"

#include <algorithm>

#include "expect.h"
#include "product.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/layouts.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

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
  Definition(const Tensor& source, const SparseFilter& filter, const std::vector<Sweep>& sweeps,
             const Target& target)
      : source_(source),
        filter_(filter),
        panels_(filter.form),
        is_line_(sweeps.size() == 1),
        down_(is_line_ ? Sweep() : sweeps[0]),
        across_(sweeps.back()),
        height_(filter.form.kernel[0]),
        shares_rows_(down_.axis.dilation == 1 && down_.axis.stride <= height_),
        row_step_(shares_rows_ ? down_.axis.stride : height_),
        type_(sum_type(filter.values.dtype(), source.dtype())),
        has_gaps_(filter.form.backward && type_.is_float() &&
                  height_ * filter.form.kernel[1] * down_.spread * across_.spread > 1),
        tile_(target.is_cuda() ? Tile() : choose_tile(target.vector_lanes(type_))) {}

  Tensor result(const std::string& name) const {
    SparseConvolutionStages stages{patch(), {}, {}, filter_.form.kernel[1], panels_.channels};
    stages.panel_sums = sum_runs(stages.patch);
    if (panels_.count > 1) stages.sums = sum_panels(stages.panel_sums);
    const int64_t outputs = std::max<int64_t>(panels_.outputs, 1);
    const auto element = [&](std::vector<Expr> at) {
      if (is_line_) at.insert(at.begin() + 2, 0);
      std::vector<Expr> place = {at[0], at[2] / tile_.rows, at[3] / tile_.columns, at[1] / outputs};
      if (!stages.sums.defined()) place.emplace_back(0);
      place.insert(place.end(), {at[1] % outputs, at[2] % tile_.rows, at[3] % tile_.columns});
      return cast(product_type(filter_.values.dtype(), source_.dtype()),
                  (stages.sums.defined() ? stages.sums : stages.panel_sums)(place));
    };
    const Shape shape = of_rank({source_.shape()[0], filter_.form.groups * panels_.outputs,
                                 down_.outputs, across_.outputs});
    return compute(shape, element, {name, "", anchor(stages)});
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
    const bool streams = filter_.form.kernel[1] * height_ == 1 && across_.axis.stride == 1 &&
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
                   count_tiles(across_.outputs, tile_.columns), filter_.form.groups};
    std::vector<std::string> names = {"image", "tile_row", "tile_column", "group"};
    shape.insert(shape.end(), rest.begin(), rest.end());
    names.insert(names.end(), rest_names.begin(), rest_names.end());
    return make_axes(shape, names);
  }

  Tensor patch() const {
    const std::vector<Axis> axes =
        tile_axes({panels_.count, patch_rows(tile_.rows) * panels_.row_taps, tile_.columns},
                  {"panel", "line", "j"});
    const int64_t width = filter_.form.kernel[1];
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
    const Expr run = (axes[3] * panels_.count + axes[4]) * panels_.outputs + axes[5];
    // A gap adds nothing, unless it meets a value that is not finite. So one of two passes runs,
    // and only the second looks for gaps.
    const Axis pass = reduce_axis(0, 2, "pass");
    const Expr begin = filter_.starts(run);
    const Expr end = filter_.starts(run + 1);
    const Axis position = reduce_axis(
        begin, has_gaps_ ? select(pass == needed_pass()(Shape()), end, begin) : end, "position");
    const Expr line = to_index(filter_.taps(position)) + axes[6] * (row_step_ * panels_.row_taps);
    const Expr element = patch(axes[0], axes[1], axes[2], axes[3], axes[4], line, axes[7]);
    const Expr value = cast(type_, filter_.values(position));
    if (!has_gaps_) return compute(axes, {sum(value * element, {position})}, "panel_sums")[0];
    const Expr is_gap = (element == 0) & (1 / element < 0);
    const Expr factor = select(pass == 0, value, select(is_gap, 0, value));
    return compute(axes, {sum(factor * element, {pass, position})}, "panel_sums")[0];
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

  static Anchor anchor(const SparseConvolutionStages& stages) {
    std::vector<Tensor> placed = {stages.patch, stages.panel_sums};
    if (stages.sums.defined()) placed.push_back(stages.sums);
    return {placed, [stages](Schedule& schedule, const FusedGroup& group, const Target& target) {
              if (group.product != group.result) schedule[group.product].compute_inline();
              const std::vector<Axis>& terms = stages.panel_sums.op().reduce_axes();
              if (terms.size() > 1) schedule[stages.panel_sums].unroll(terms[0]);
              (target.is_cuda()
                   ? cuda::schedule_sparse_convolution
                   : cpu::schedule_sparse_convolution)(schedule, schedule[group.result], stages);
            }};
  }

  const Tensor& source_;
  const SparseFilter& filter_;
  FilterPanels panels_;
  /// Whether an image has one axis. It then counts as one row.
  bool is_line_;
  Sweep down_;
  Sweep across_;
  int64_t height_;
  /// Whether the windows of a tile's rows overlap in the patch. They start `row_step_` apart.
  bool shares_rows_;
  int64_t row_step_;
  DataType type_;
  /// Whether the patch has places that stand for no element: in a gradient, those between and
  /// around the outputs. They hold -0, and no element does.
  bool has_gaps_;
  Tile tile_;
};

Shape result_shape(const std::string& user, const Shape& input, const SparseFilter& w,
                   const std::vector<ConvolutionAxis>& axes, bool backward) {
  const FilterForm& form = w.form;
  if (form.backward != backward) throw ValueError(user, ": w is arranged for the other direction");
  expect_rank(user, "w.starts", w.starts, 1);
  expect_equal(user, "the length of w.starts", w.starts.shape()[0], "the one that its form gives",
               count_filter_starts(form));
  const auto [height, width] = form.kernel;
  if (axes.size() != 2 && (axes.size() != 1 || height != 1))
    throw ValueError(user, ": there must be two spatial axes, or one and a kernel of one row");
  Shape filters = {form.filters, form.columns / (height * width), height, width};
  if (axes.size() == 1) filters.erase(filters.begin() + 2);
  return convolution_shape(user, input, filters, {axes, form.groups});
}

}  // namespace

Tensor sparse_convolution(const Tensor& x, const SparseFilter& w,
                          const std::vector<ConvolutionAxis>& axes, const Target& target) {
  const std::string user = "sparse_convolution";
  const Shape shape = result_shape(user, x.shape(), w, axes, false);
  std::vector<Sweep> sweeps;
  sweeps.reserve(axes.size());
  for (size_t d = 0; d < axes.size(); ++d)
    sweeps.push_back({axes[d], *constant_value(shape[d + 2])});
  return Definition(x, w, sweeps, target).result(user);
}

Tensor sparse_convolution_backward_data(const Tensor& dy, const SparseFilter& w,
                                        const std::vector<int64_t>& size,
                                        const std::vector<ConvolutionAxis>& axes,
                                        const Target& target) {
  const std::string user = "sparse_convolution_backward_data";
  expect_rank(user, "dy", dy, static_cast<int>(size.size()) + 2);
  Shape input = {dy.shape()[0], FilterPanels(w.form).outputs * w.form.groups};
  input.insert(input.end(), size.begin(), size.end());
  const Shape shape = result_shape(user, input, w, axes, true);
  for (int d = 1; d < dy.rank(); ++d)
    expect_same(user, "a length of dy", dy.shape()[d], "that of the convolution", shape[d]);
  // The mirrored filter moves in single steps over dy, whose elements are a stride apart.
  std::vector<Sweep> sweeps;
  for (size_t d = 0; d < axes.size(); ++d) {
    const int64_t reach = (w.form.kernel[d + 2 - axes.size()] - 1) * axes[d].dilation;
    sweeps.push_back({{1, reach - axes[d].before, 0, axes[d].dilation}, size[d], axes[d].stride});
  }
  return Definition(dy, w, sweeps, target).result(user);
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
