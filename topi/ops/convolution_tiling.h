// How a sparse convolution cuts its result into tiles, and its channels into panels.
#pragma once

#include "formats/filter/filter.h"
#include "tulle/topi/convolution.h"

namespace tulle::topi {

/// How the filter moves along one axis of a source whose elements are `spread` apart.
struct Sweep {
  ConvolutionAxis axis;
  int64_t outputs = 1;
  int64_t spread = 1;
};

inline int64_t count_tiles(int64_t length, int64_t tile) { return (length + tile - 1) / tile; }

struct Tiling {
  /// There is a sweep for each axis of an image, and the sums have `type`.
  Tiling(const std::vector<Sweep>& sweeps, const formats::FilterPanels& filter, DataType type,
         const Target& target);

  /// The rows of the source that a tile of so many reads.
  int64_t patch_rows(int64_t tile_rows) const { return (tile_rows - 1) * row_step + height; }

  Sweep down;
  Sweep across;
  /// That of the kernel.
  int64_t height;
  /// Whether the windows of a tile's rows overlap in the patch. They start `row_step` apart.
  bool shares_rows;
  int64_t row_step;
  /// Of a tile. On a GPU it is one element, and there is one panel.
  int64_t rows = 1;
  int64_t columns = 1;
  /// The most channels of a patch.
  int64_t panel = INT32_MAX;
};

}  // namespace tulle::topi
