// Tiles of 16 by 16 for tensor cores; see docs/internals/formats.md.
//
// The rows r and r + 8 of a tile share a word of bits, because one lane multiplies both. Packed
// values are in the order of those bits, after one zero. A tile that would reach past the last
// column starts earlier instead, unless the matrix is narrower than a tile.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats::tile_format {

constexpr int64_t kSide = 16;
constexpr int64_t kWords = 8;

enum Structure : uint8_t {
  kStarts,   ///< The first tile of each 16 rows.
  kColumns,  ///< Of each tile, in units of 16.
  kBits,     ///< [tiles, 8]: which slots are stored.
  // Only if the values are packed.
  kOffsets,  ///< Each tile's first value.
  kBefore    ///< [tiles, 8]: the values of the tile's earlier words.
};

/// For factors of a floating `type`, on a GPU.
inline bool suits_tensor_cores(DataType type, const Target& target) {
  return type.bits == 16 && target.arch >= 80;
}

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout);
std::optional<Plan> claim(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

}  // namespace tulle::topi::formats::tile_format
