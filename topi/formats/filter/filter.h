// The filter of a convolution, [F, C / groups · R · S]; see docs/internals/formats.md.
//
// The channels that a group reads are cut into panels. A run lists the entries of one panel that
// add to one output channel, and the runs are in the order [group, panel, output]. With `backward`,
// the filter is mirrored, and its inputs and outputs change places.
#pragma once

#include "formats/format.h"
#include "tulle/topi/formats.h"

namespace tulle::topi::formats {

struct FilterPanels {
  /// `layout` has every parameter. Throws ValueError unless the sizes are constants, which its
  /// kernel and groups divide.
  FilterPanels(const Layout& layout, const Expr& rows, const Expr& columns);

  /// R and S.
  int64_t height;
  int64_t width;
  int64_t groups;
  bool backward;
  /// The channels that one group reads, and that it writes.
  int64_t inputs;
  int64_t outputs;
  int64_t count;
  /// The channels in a panel.
  int64_t channels;
  /// The taps for one row of the kernel. A tap is [kernel row, channel, kernel column], flattened.
  int64_t row_taps;

  /// The entries of a run, with their taps as the columns; or none where `is_taken` is false.
  RowEntries run(const LaidOutMatrix& matrix, const Expr& group, const Expr& panel,
                 const Expr& output, const Expr& is_taken = {}) const;
};

Inspection inspect_filter(const sparse::Pattern& pattern, const Layout& layout);

/// Each stage's axes start with [image, tile row, tile column, group].
struct ConvolutionStages {
  /// [..., panel, line, j]: what one tile reads of one panel. A line is [y, channel, kernel
  /// column], flattened, so a tap is the line of the tile's first row.
  Tensor patch;
  /// [..., panel, output, i, j]. If it reduces over two axes, the first is to be unrolled.
  Tensor panel_sums;
  /// [..., output, i, j]. Undefined if there is one panel, as on a GPU.
  Tensor sums;
};

/// For the stage that lays those tiles out as images.
SharedNest convolution_nest(const FilterPanels& panels, const ConvolutionStages& stages);

void convolve_on_cpu(Schedule& schedule, Stage result, const FilterPanels& panels,
                     const ConvolutionStages& stages);
void convolve_on_gpu(Schedule& schedule, Stage result, const ConvolutionStages& stages);

}  // namespace tulle::topi::formats
