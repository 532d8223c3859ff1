// The layout of a sparse filter, and the stages of a convolution as its schedules see them.
#pragma once

#include "schedule/fusion.h"
#include "tulle/topi/sparse_convolution.h"

namespace tulle::topi {

/// The channels that a group reads are cut into panels. A run lists the entries of one panel that
/// add to one output channel, and `starts` has the runs in the order [group, panel, output].
struct FilterPanels {
  /// Throws ValueError unless the kernel and the groups divide the filter.
  explicit FilterPanels(const FilterForm& form);

  /// The channels that one group reads, and that it writes.
  int64_t inputs;
  int64_t outputs;
  int64_t count;
  /// The channels in a panel.
  int64_t channels;
  /// The taps for one row of the kernel. A tap is [kernel row, channel, kernel column], flattened.
  int64_t row_taps;
};

/// Each stage's axes start with [image, tile row, tile column, group].
struct SparseConvolutionStages {
  /// [..., panel, line, j]: what one tile reads of one panel. A line is [y, channel, kernel
  /// column], flattened, so a tap is the line of the tile's first row.
  Tensor patch;
  /// [..., panel, output, i, j].
  Tensor panel_sums;
  /// [..., output, i, j]. Undefined if there is one panel.
  Tensor sums;
  int64_t kernel_columns;
  int64_t panel_channels;
};

namespace cpu {
/// `result` has the convolution inlined.
void schedule_sparse_convolution(Schedule& schedule, Stage result,
                                 const SparseConvolutionStages& stages);
}  // namespace cpu

namespace cuda {
void schedule_sparse_convolution(Schedule& schedule, Stage result,
                                 const SparseConvolutionStages& stages);
}  // namespace cuda

}  // namespace tulle::topi
