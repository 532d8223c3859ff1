// Arranging a sparse filter's entries in panels.
#include <algorithm>
#include <numeric>

#include "formats/format.h"
#include "ops/sparse_convolution.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

// The vectors of a patch that stay in the first cache, and the usual rows of a tile.
constexpr int64_t kPatchVectors = 896;
constexpr int64_t kTileRows = 7;

}  // namespace

FilterPanels::FilterPanels(const FilterForm& form) {
  const auto [height, width] = form.kernel;
  if (std::min({height, width, form.groups}) < 1 ||
      std::max({height, width, form.groups, form.filters, form.columns}) > INT32_MAX ||
      std::min(form.filters, form.columns) < 0 || form.filters % form.groups != 0 ||
      form.columns % (height * width) != 0) {
    throw ValueError("convolution: a sparse w of shape [", form.filters, ", ", form.columns,
                     "] does not fit kernel_size (", height, ", ", width, ") and groups ",
                     form.groups);
  }
  inputs = form.columns / (height * width);
  outputs = form.filters / form.groups;
  if (form.backward) std::swap(inputs, outputs);
  const int64_t most = std::max<int64_t>(kPatchVectors / width / (height + kTileRows - 1), 1);
  count = std::max<int64_t>((inputs + most - 1) / most, 1);
  channels = std::max<int64_t>((inputs + count - 1) / count, 1);
  row_taps = channels * width;
}

int64_t count_filter_starts(const FilterForm& form) {
  const FilterPanels panels(form);
  return form.groups * panels.count * panels.outputs + 1;
}

FilterArrangement arrange_filter(const FilterForm& form, const std::vector<int64_t>& rows,
                                 const std::vector<int64_t>& columns) {
  if (rows.size() != columns.size() || rows.size() > INT32_MAX)
    throw ValueError(
        "convolution: w must have fewer than 2^31 entries, each with a row and column");
  const FilterPanels panels(form);
  const int64_t width = form.kernel[1];
  const int64_t area = form.kernel[0] * width;
  const auto run_and_tap = [&](size_t entry) {
    const int64_t row = rows[entry];
    const int64_t column = columns[entry];
    if (row < 0 || row >= form.filters || column < 0 || column >= form.columns)
      throw ValueError("convolution: entry ", entry, " lies outside w");
    const int64_t group = row / (form.filters / form.groups);
    int64_t output = row % (form.filters / form.groups);
    int64_t input = column / area;
    if (form.backward) std::swap(input, output);
    const int64_t place = form.backward ? area - 1 - column % area : column % area;
    return std::pair(
        (group * panels.count + input / panels.channels) * panels.outputs + output,
        place / width * panels.row_taps + input % panels.channels * width + place % width);
  };

  // A counting sort, which leaves the start of each run in its place.
  std::vector<int32_t> starts(count_filter_starts(form));
  for (size_t entry = 0; entry < rows.size(); ++entry) ++starts[run_and_tap(entry).first];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int32_t> sources(rows.size());
  std::vector<int32_t> taps(rows.size());
  for (size_t entry = rows.size(); entry-- > 0;) {
    const auto [run, tap] = run_and_tap(entry);
    sources[--starts[run]] = static_cast<int32_t>(entry);
    taps[starts[run]] = static_cast<int32_t>(tap);
  }
  return {layouts::array_of(sources), layouts::array_of(taps), layouts::array_of(starts)};
}

}  // namespace tulle::topi
