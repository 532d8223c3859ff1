// How a fold on rows is laid over the threads of a GPU.
#pragma once

#include "formats/csr/csr.h"

namespace tulle::topi::formats {

constexpr int64_t kThreads = 128;
/// The threads that keep a large GPU busy.
constexpr int64_t kThreadsToFill = 1 << 17;
/// Up to this width there are too few columns to spread over threads.
constexpr int64_t kMaxNarrowWidth = 4;
constexpr int64_t kMaxWideWays = 8;
/// The rows of a block whose sums one thread holds.
constexpr int64_t kMaxRowsPerThread = 8;

/// Each can be given in Choices, under its name.
struct KernelShape {
  int64_t columns = 0;  ///< That each thread sums, or 0 if lanes lie across them.
  int64_t lanes = 1;    ///< Threads across the columns, each with one vector of them.
  int64_t ways = 1;     ///< Threads that take turns at the entries of one row.
  int64_t rows = 1;     ///< Rows in a block; for BSR, groups of rows.
  int64_t unroll = 1;   ///< Entries that a thread loads before it needs the first.
  int64_t segment = 0;  ///< The length for Schedule::segment, or 0 to leave long rows whole.
  int64_t stage = 0;    ///< Whether the lanes load their entries together, through shared memory.

  bool is_narrow() const { return columns > 0; }
};

/// The groups of lanes that share a row, which few and long rows need to fill the GPU.
int64_t wide_ways(int64_t rows, int64_t mean_row_length, int64_t vectors);

/// Chooses from what the shapes say: the dense width, the mean row length and the number of rows.
/// Throws ScheduleError for a choice that has no such name or is out of range.
KernelShape choose_shape(const Folding& folding, const Rows& matrix, int vector_lanes,
                         const Choices& choices);

}  // namespace tulle::topi::formats
