// Panelled CSR with mask tiles; see docs/internals/formats.md.
//
// Columns are cut into panels, and rows into groups of `height`. Within one group and panel, a
// column's mask says which of the rows have an entry in it. A run lists the columns of one mask.
// In each panel, the groups of a window take their turns by the length of their runs, so that the
// processor foresees where each loop ends.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats::panel_format {

constexpr int kMaxHeight = 4;
constexpr int64_t kWidestPanel = 1 << 16;
constexpr int64_t kWidestWindow = 256;

enum Structure : uint8_t { kColumns, kStarts, kValueOrigins, kWork, kGroups, kTurns };

/// The masks that have runs, in rising order. A column with any other is listed once for each row.
std::vector<int> masks_of(const Layout& layout);
Inspection inspect(const sparse::Pattern& pattern, const Layout& layout);
std::optional<Plan> claim(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

struct PanelChoices {
  explicit PanelChoices(const Choices& choices);

  std::optional<int64_t> vectors;  ///< In a tile. It shapes the definition.
  std::optional<int64_t> block;    ///< The rows that run past one panel before the next.
  std::optional<int64_t> repack;   ///< Whether each block packs each panel just before its use.
  std::optional<int64_t> shared;   ///< Whether all threads pack one copy.
};

using Conversion = std::function<Expr(const Expr& element)>;

/// Another format may take the nest for such stages, if it has kWork too.
struct Stages {
  Tensor packed;      ///< [tiles, columns, tile width]: the dense operand.
  Tensor panel_sums;  ///< [tiles, the axes of a run..., height, tile width]
  Tensor sums;        ///< [tiles, windows, groups, height, tile width]
  /// If given, what `packed` holds for an element, and what the result gets for a sum of a row.
  Conversion convert;
  std::function<Expr(const Expr& sum, const Expr& row)> correct;
};

/// The dense operand in whole tiles. What lies beyond its width is folded, but never stored.
Tensor pack(const Folding& folding, int64_t tile, const Conversion& convert = {});

/// The element of `sums` for one of the result.
Expr total_of(const Stages& stages, At batch, const Expr& row, const Expr& j);

SharedNest nest_on_cpu(const Folding& folding, const Stages& stages);

}  // namespace tulle::topi::formats::panel_format
