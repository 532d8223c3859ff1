// Slices of rows that read the dense operand through shuffles; see docs/internals/formats.md.
//
// A span is `lanes` adjacent elements of the operand. In a slot, each row of a slice has at most
// one entry, and all of those lie in one span. A step is as many slots as one word has codes for.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats::span_format {

constexpr int64_t kMaxLanes = 16;
constexpr int64_t kWidestWindow = 256;

enum Structure : uint8_t {
  kCodes,    ///< [steps, lanes]: for each slot, an offset in the span, or `lanes` for padding.
  kOrigins,  ///< [steps, slots]: the first column of each span.
  kStarts,   ///< The first step of each slice.
  kRows,     ///< [windows, window]: the row of its window that each lane sums.
  kPlaces    ///< The inverse of that.
};

inline int bits_of_code(const Layout& layout) { return shift_of(layout, "lanes") + 1; }
inline int slots_of_step(const Layout& layout) { return 32 / bits_of_code(layout); }

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout);
/// The share of the slots that would hold an entry, in a sample of the windows.
double estimate_fill(const sparse::Pattern& pattern, const Layout& layout);
std::optional<Plan> claim(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

struct Stages {
  Tensor packed;   ///< [width, columns + lanes]: the dense operand, and zeros.
  Tensor spans;    ///< [width, steps, slots, lanes]
  Tensor factors;  ///< The same shape, with what each lane picks of its span.
  Tensor sums;     ///< [width, windows, slices, lanes]
};

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages);

}  // namespace tulle::topi::formats::span_format
