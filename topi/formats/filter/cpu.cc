// The loop nest of sparse convolutions. A task is a tile of one image and a block of output
// channels, which runs past each panel of the tile's patch while that is in the first cache.
#include <algorithm>

#include "formats/filter/filter.h"

namespace tulle::topi::formats {
namespace {

int64_t length(const Tensor& tensor, int axis) { return *constant_value(tensor.shape()[axis]); }

/// Each block copies the patch again, so blocks are large unless the tasks would be too few.
int64_t block_length(const Tensor& panel_sums) {
  constexpr int64_t kLongest = 256;
  constexpr int64_t kShortest = 128;
  constexpr double kFewTasks = 8;
  const std::vector<Axis>& axes = panel_sums.op().axes();
  const double tiles = typical_points({axes.begin(), axes.begin() + 4});
  const int64_t outputs = std::max<int64_t>(length(panel_sums, 5), 1);
  const bool is_few = tiles * static_cast<double>(outputs) < kFewTasks * kLongest;
  const int64_t blocks = (outputs - 1) / (is_few ? kShortest : kLongest) + 1;
  return (outputs - 1) / blocks + 1;
}

/// Along the source's rows, a channel at a time.
void copy_patch(Stage patch, const FilterPanels& panels) {
  constexpr int64_t kMostUnrolled = 8;
  const std::vector<Axis> axes = patch.op().axes();
  patch.cover(axes[5]).cover(axes[6]);
  const auto [y, tap] = patch.split(axes[5], panels.row_taps);
  const auto [channel, column] = patch.split(tap, panels.width);
  patch.reorder({channel, y, column}).vectorize(axes[6]);
  if (panels.width <= kMostUnrolled) patch.unroll(column);
}

/// The last two axes are the tile.
void whole_tile(Stage stage, std::vector<Axis> outer) {
  const std::vector<Axis> axes = stage.op().axes();
  const Axis& i = axes[axes.size() - 2];
  outer.insert(outer.end(), {i, axes.back()});
  stage.cover(i).cover(axes.back()).reorder(outer).unroll(i).vectorize(axes.back());
}

}  // namespace

void convolve_on_cpu(Schedule& schedule, Stage result, const FilterPanels& panels,
                     const ConvolutionStages& stages) {
  const Tensor& tiles = stages.panel_sums;
  const std::vector<Axis> axes = result.op().axes();
  const auto [group, output] = result.split(axes[1], std::max<int64_t>(length(tiles, 5), 1));
  const auto [block, channel] = result.split(output, block_length(tiles), Tail::kGuard);
  const auto [tile_column, j] = result.split(axes.back(), length(tiles, 7), Tail::kPeel);
  std::vector<Axis> tasks = {axes[0], group, block, tile_column};
  std::vector<Axis> order = {channel, j};
  if (axes.size() == 4) {
    const auto [tile_row, i] = result.split(axes[2], length(tiles, 6), Tail::kGuard);
    tasks.insert(tasks.end() - 1, tile_row);
    order.insert(order.end() - 1, i);
  }
  order.insert(order.begin(), tasks.begin(), tasks.end());
  const Axis task = result.reorder(order).vectorize(j).fuse(tasks);
  result.parallel(task);

  Stage panel_sums = schedule[tiles];
  Stage patch = schedule[stages.patch];
  if (stages.sums.defined()) {
    Stage sums = schedule[stages.sums].compute_at(result, task);
    const Axis panel = sums.op().reduce_axes()[0];
    const Axis own_channel = sums.op().axes()[4];
    whole_tile(sums, {panel, own_channel});
    panel_sums.compute_at(sums, own_channel);
    patch.compute_at(sums, panel);
  } else {
    panel_sums.compute_at(result, channel);
    patch.compute_at(result, task);
  }
  whole_tile(panel_sums, panel_sums.op().reduce_axes());
  copy_patch(patch, panels);
}

}  // namespace tulle::topi::formats
