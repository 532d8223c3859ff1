// Laying a matrix of 8-bit integers out.
#include <numeric>

#include "formats/bytes/bytes.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::byte_formats {
namespace {

using runtime::NDArray;

constexpr int32_t kPadding = -1;

/// The CSR data. Where it is unknown, every value reads as 0.
class Values {
 public:
  explicit Values(const NDArray* data)
      : bytes_(data != nullptr ? static_cast<const uint8_t*>(data->data()) : nullptr),
        is_signed_(data != nullptr && data->dtype().is_signed()) {}

  int operator[](int64_t entry) const {
    if (bytes_ == nullptr) return 0;
    return is_signed_ ? (bytes_[entry] ^ 128) - 128 : bytes_[entry];
  }

  /// Whether a · x + b · y is an int16 for all bytes x and y of the other signedness.
  bool are_small(int a, int b) const { return is_signed_ ? std::abs(a + b) <= 128 : a + b <= 256; }

 private:
  const uint8_t* bytes_;
  bool is_signed_;
};

/// Without the values, nothing can be fitted to them.
Layout feasible(Layout layout, const NDArray* data) {
  if (data != nullptr) return layout;
  layout.parameters["fitted"] = 0;
  if (layout.parameters.count("paired") != 0) layout.parameters["paired"] = 0;
  return layout;
}

NDArray row_sums(const sparse::Pattern& pattern, const Values& values) {
  std::vector<int32_t> sums(pattern.rows);
  pattern.visit([&](const auto* indptr, const auto* /*indices*/) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      uint32_t sum = 0;  // It wraps, as the products do.
      for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) sum += values[entry];
      sums[row] = static_cast<int32_t>(sum);
    }
  });
  return array_of(sums);
}

/// Appends the entries from `first` up to `end` in pairs that are small. The lowest value that is
/// left goes with the highest; if even they are too large, the larger one goes with a zero.
void append_in_pairs(const Values& values, int32_t first, int32_t end, std::vector<int64_t>& sorted,
                     std::vector<int32_t>& sources) {
  sorted.clear();
  bool are_small = true;
  for (int32_t entry = first; entry < end; ++entry) {
    sorted.push_back(values[entry] * (int64_t{1} << 32) + entry);
    if ((entry - first) % 2 == 1) are_small &= values.are_small(values[entry - 1], values[entry]);
  }
  if (are_small) {
    for (int32_t entry = first; entry < end; ++entry) sources.push_back(entry);
    return;
  }
  std::sort(sorted.begin(), sorted.end());
  for (size_t low = 0, high = sorted.size(); low < high;) {
    const auto lowest = static_cast<int32_t>(sorted[low]);
    const auto highest = static_cast<int32_t>(sorted[high - 1]);
    const bool fit = low + 1 < high && values.are_small(values[lowest], values[highest]);
    const bool takes_lowest = fit || values[lowest] + values[highest] < 0;
    const bool takes_highest = fit || !takes_lowest;
    sources.push_back(takes_lowest ? lowest : kPadding);
    sources.push_back(takes_highest ? highest : kPadding);
    low += takes_lowest ? 1 : 0;
    high -= takes_highest ? 1 : 0;
  }
}

}  // namespace

Inspection inspect_quads(const sparse::Pattern& pattern, const Layout& wanted,
                         const NDArray* data) {
  const Layout layout = feasible(wanted, data);
  const int64_t given = layout.parameters.at("panel");
  if (given == 0 && pattern.columns > kWidestPanel) {
    throw ValueError("the format quads needs a panel for a matrix of over ", kWidestPanel,
                     " columns, but this one has ", pattern.columns);
  }
  const int64_t panel = given != 0 ? given : kWidestPanel;
  const int64_t panels = given != 0 ? (pattern.columns + panel - 1) / panel : 1;
  expect_small(layout, pattern,
               2 * static_cast<double>(pattern.entries()) +
                   kQuad * static_cast<double>(panels) * static_cast<double>(pattern.rows));
  const Values values(data);
  const Values to_pair(layout.parameters.at("paired") == 1 ? data : nullptr);
  std::vector<int32_t> sources;
  std::vector<uint16_t> columns;
  std::vector<int32_t> starts{0};
  std::vector<int64_t> work(pattern.rows + 1);
  std::vector<int64_t> sorted;
  pattern.visit([&](const auto* indptr, const auto* indices) {
    std::vector<int32_t> next(indptr, indptr + pattern.rows);
    for (int64_t number = 0; number < panels; ++number) {
      for (int64_t row = 0; row < pattern.rows; ++row) {
        const int32_t first = next[row];
        while (next[row] < indptr[row + 1] && indices[next[row]] < (number + 1) * panel)
          ++next[row];
        append_in_pairs(to_pair, first, next[row], sorted, sources);
        sources.resize((sources.size() + kQuad - 1) / kQuad * kQuad, kPadding);
        for (size_t position = columns.size(); position < sources.size(); ++position) {
          const int32_t entry = sources[position] != kPadding ? sources[position] : first;
          columns.push_back(
              static_cast<uint16_t>((indices[entry] - number * panel) * kColumnScale));
        }
        const auto end = static_cast<int32_t>(sources.size() / kQuad);
        // Even an empty run is cleared, added and stored.
        work[row + 1] += end - starts.back() + 2;
        starts.push_back(end);
      }
    }
  });
  std::partial_sum(work.begin(), work.end(), work.begin());
  return {layout,
          {row_sums(pattern, values), array_of(columns), array_of(starts), array_of(work)},
          array_of(sources)};
}

Inspection inspect_filled(const sparse::Pattern& pattern, const Layout& wanted,
                          const NDArray* data) {
  const Layout layout = feasible(wanted, data);
  const int64_t height = layout.parameters.at("height");
  const int shift = shift_of(layout, "depth");
  const int64_t depth = int64_t{1} << shift;
  const int64_t blocks = (pattern.rows + height - 1) / height;
  const int64_t steps = (pattern.columns + depth - 1) / depth;
  expect_small(layout, pattern,
               static_cast<double>(blocks * height) * static_cast<double>(steps * depth));
  const NDArray sources = integer_array<int32_t>({blocks * steps * height * depth});
  auto* const slots = sources.data<int32_t>();
  std::fill_n(slots, sources.size(), kPadding);
  pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      int32_t* const line = slots + (row / height * steps * height + row % height) * depth;
      for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
        const int64_t column = indices[entry];
        line[(column >> shift) * height * depth + (column & (depth - 1))] =
            static_cast<int32_t>(entry);
      }
    }
  });
  return {layout, {row_sums(pattern, Values(data))}, sources};
}

}  // namespace tulle::topi::formats::byte_formats
