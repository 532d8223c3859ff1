// Sliced ELL with diagonals; see docs/internals/formats.md.
//
// A slot holds one entry for each lane. In a diagonal, the lanes are adjacent rows and have
// adjacent columns. All other entries are cut into pieces of a row; a slice has one piece in each
// lane.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats::slice_format {

constexpr int kMaxLanes = 16;

enum Structure : uint8_t {
  kColumns,
  kSlotStarts,
  kLengths,
  kRows,
  kSliceStarts,
  kWork,
  kWindows,
  kDiagonalStarts,
  kDiagonalColumns,
  kDiagonalMasks
};

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout);
/// The share of the entries, in a sample of the rows, that these parameters store in diagonals.
double estimate_diagonal_share(const sparse::Pattern& pattern, int64_t lanes, int64_t diagonal);

std::optional<Plan> claim(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

struct Stages {
  Tensor factors;        ///< [width, slots, lanes]: the dense elements that each slot needs.
  Tensor slice_sums;     ///< [width, slices, lanes]
  Tensor window_sums;    ///< [width, windows, window]
  Tensor diagonal_sums;  ///< [width, groups, lanes], or undefined.
};

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages);

}  // namespace tulle::topi::formats::slice_format
