// Arranging a sparse filter's entries in panels.
#include <algorithm>
#include <numeric>

#include "formats/filter/filter.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats {

FilterPanels::FilterPanels(const Layout& layout, const Expr& rows, const Expr& columns)
    : height(layout.parameters.at("height")),
      width(layout.parameters.at("width")),
      groups(layout.parameters.at("groups")),
      backward(layout.parameters.at("backward") != 0) {
  const int64_t filters = constant_value(rows).value_or(-1);
  const int64_t length = constant_value(columns).value_or(-1);
  if (std::min(filters, length) < 0)
    throw ValueError("a sparse filter needs a constant shape, but has ",
                     shape_text({rows, columns}));
  if (std::min({height, width, groups}) < 1 ||
      std::max({height, width, groups, filters, length}) > INT32_MAX || filters % groups != 0 ||
      length % (height * width) != 0) {
    throw ValueError("convolution: a sparse w of shape [", filters, ", ", length,
                     "] does not fit kernel_size (", height, ", ", width, ") and groups ", groups);
  }
  inputs = length / (height * width);
  outputs = filters / groups;
  if (backward) std::swap(inputs, outputs);
  const int64_t most = layout.parameters.at("panel");
  count = std::max<int64_t>((inputs + most - 1) / most, 1);
  channels = std::max<int64_t>((inputs + count - 1) / count, 1);
  row_taps = channels * width;
}

Inspection inspect_filter(const sparse::Pattern& pattern, const Layout& layout) {
  if (pattern.entries() > INT32_MAX)
    throw ValueError("convolution: w must have fewer than 2^31 entries");
  const FilterPanels panels(layout, pattern.rows, pattern.columns);
  const int64_t width = panels.width;
  const int64_t area = panels.height * width;
  const int64_t filters = pattern.rows / panels.groups;
  // Calls `visit(entry, run, tap)`, from the last entry to the first.
  const auto for_each_entry = [&](const auto& visit) {
    pattern.visit([&](const auto* indptr, const auto* indices) {
      for (int64_t row = pattern.rows; row-- > 0;) {
        for (int64_t entry = indptr[row + 1]; entry-- > indptr[row];) {
          int64_t output = row % filters;
          int64_t input = indices[entry] / area;
          if (panels.backward) std::swap(input, output);
          const int64_t place =
              panels.backward ? area - 1 - indices[entry] % area : indices[entry] % area;
          visit(entry,
                (row / filters * panels.count + input / panels.channels) * panels.outputs + output,
                place / width * panels.row_taps + input % panels.channels * width + place % width);
        }
      }
    });
  };

  // A counting sort, which leaves the start of each run in its place.
  std::vector<int32_t> starts(panels.groups * panels.count * panels.outputs + 1);
  for_each_entry([&](int64_t /*entry*/, int64_t run, int64_t /*tap*/) { ++starts[run]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int32_t> sources(pattern.entries());
  std::vector<int32_t> taps(pattern.entries());
  for_each_entry([&](int64_t entry, int64_t run, int64_t tap) {
    sources[--starts[run]] = static_cast<int32_t>(entry);
    taps[starts[run]] = static_cast<int32_t>(tap);
  });
  return {layout, {array_of(taps), array_of(starts)}, array_of(sources)};
}

}  // namespace tulle::topi::formats
