#include "ops/convolution_tiling.h"

#include <algorithm>

namespace tulle::topi {
namespace {

// Copying a vector, against using it for the entries that a tap typically has.
constexpr double kCopyCost = 0.25;
// The bytes of the narrowest vector that is worth using.
constexpr int64_t kLeastVectorBytes = 16;

}  // namespace

Tiling::Tiling(const std::vector<Sweep>& sweeps, const formats::FilterPanels& filter, DataType type,
               const Target& target)
    : down(sweeps.size() == 1 ? Sweep() : sweeps[0]),
      across(sweeps.back()),
      height(filter.height),
      shares_rows(down.axis.dilation == 1 && down.axis.stride <= height),
      row_step(shares_rows ? down.axis.stride : height) {
  if (target.is_cuda()) return;
  // Lanes beyond the end of a short row would only take room in the cache.
  int64_t lanes = target.vector_lanes(type);
  while (lanes / 2 >= across.outputs && lanes * type.bytes() > kLeastVectorBytes) lanes /= 2;
  // A pointwise filter on large images waits for memory, which serves long pieces best.
  const bool streams = filter.width * height == 1 && across.axis.stride == 1 &&
                       down.outputs >= 2048 / std::max<int64_t>(across.outputs, 1);
  const int64_t most = streams ? 14 : 8;
  // The tile with the fewest loads, and of those the widest.
  double least = 0;
  for (int64_t vectors = most; vectors > 0; --vectors) {
    for (int64_t count = 1; count * vectors <= most; ++count) {
      // An entry also loads its value and its tap, and few sums leave the adders waiting.
      const auto loads = static_cast<double>(std::max<int64_t>(count * vectors + 2, 8) * height);
      const double cost = static_cast<double>(count_tiles(down.outputs, count)) *
                          static_cast<double>(count_tiles(across.outputs, vectors * lanes)) *
                          (loads + kCopyCost * static_cast<double>(patch_rows(count) * vectors));
      if (least != 0 && cost >= least) continue;
      least = cost;
      rows = count;
      columns = vectors * lanes;
    }
  }
  // The patch fills the first cache.
  const int64_t channels =
      target.l1_bytes / type.bytes() / columns / filter.width / patch_rows(rows);
  panel = std::max<int64_t>(channels, 1);
}

}  // namespace tulle::topi
