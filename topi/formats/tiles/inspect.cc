// Tiles are the blocks of BSR, with bits for a mask.
#include "formats/tiles/tiles.h"

namespace tulle::topi::formats::tile_format {
namespace {

template <typename Index>
Inspection from_blocks(const sparse::Pattern& pattern, Layout layout) {
  expect_small(layout, pattern, 0);
  const Inspection blocks = topi::inspect(pattern, {"bsr", {{"height", kSide}, {"width", kSide}}});
  const runtime::NDArray& columns = blocks.structure[0];
  const int64_t tiles = columns.size();
  const runtime::NDArray slots = blocks.sources.value_or(columns);  // BSR always has them.
  const bool is_narrow = pattern.columns < kSide;
  layout.parameters.at("narrow") = is_narrow;
  auto* const positions = slots.data<Index>();
  for (int64_t line = 0; line < tiles * kSide && !is_narrow; ++line) {
    const int64_t inside = pattern.columns - columns.data<const Index>()[line / kSide] * kSide;
    Index* const first = positions + line * kSide;
    if (inside < kSide) std::rotate(first, first + inside, first + kSide);
  }

  std::vector<uint32_t> bits(tiles * kWords);
  std::vector<uint8_t> before(tiles * kWords);
  std::vector<uint32_t> offsets(tiles);
  std::vector<Index> sources{-1};
  sources.reserve(pattern.entries() + 1);
  for (int64_t word = 0; word < tiles * kWords; ++word) {
    const int64_t tile = word / kWords;
    if (word % kWords == 0) offsets[tile] = static_cast<uint32_t>(sources.size());
    before[word] = static_cast<uint8_t>(sources.size() - offsets[tile]);
    for (int64_t bit = 0; bit < 2 * kSide; ++bit) {
      const int64_t row = word % kWords + bit / kSide * kWords;
      const Index position = positions[(tile * kSide + row) * kSide + bit % kSide];
      if (position < 0) continue;
      bits[word] |= uint32_t{1} << bit;
      sources.push_back(position);
    }
  }
  std::vector structure{blocks.structure[1], columns, array_of(bits, {tiles, kWords})};
  if (layout.parameters.at("packed") == 0) return {layout, structure, slots};
  structure.insert(structure.end(), {array_of(offsets), array_of(before, {tiles, kWords})});
  return {layout, structure, array_of(sources)};
}

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  return (pattern.indices.dtype().bits == 32 ? from_blocks<int32_t> : from_blocks<int64_t>)(pattern,
                                                                                            layout);
}

}  // namespace tulle::topi::formats::tile_format
