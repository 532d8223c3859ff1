#include "formats/format.h"

#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::topi::formats {

const std::vector<Format>& all_formats() {
  return made_once([] {
    return std::vector{dense(),  tiles(),  quads(), filled(), bsr(),    segments(), spans(),
                       sliced(), sorted(), csr(),   panels(), binned(), filter(),   clustered()};
  });
}

int shift_of(const Layout& layout, const char* name) {
  const int64_t value = layout.parameters.at(name);
  int shift = 0;
  while (int64_t{1} << shift < value) ++shift;
  if (int64_t{1} << shift != value) {
    throw ValueError("the parameter ", name, " of the format ", layout.format,
                     " must be a power of two, but is ", value);
  }
  return shift;
}

void expect_small(const Layout& layout, const sparse::Pattern& pattern, double elements) {
  if (pattern.entries() > kMaxSmallEntries || pattern.columns > kMaxSmallEntries ||
      elements > 2.0 * kMaxSmallEntries) {
    throw ValueError(
        "a matrix of ", pattern.rows, " by ", pattern.columns, " with ", pattern.entries(),
        " entries is too large for the 32-bit offsets of the format ", layout.format, "; use csr");
  }
}

std::vector<Tensor> placeholders_like(const Inspection& inspection,
                                      const std::vector<std::pair<const char*, Shape>>& arrays) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < std::min(arrays.size(), inspection.structure.size()); ++i)
    tensors.push_back(
        placeholder(arrays[i].second, inspection.structure[i].dtype(), arrays[i].first));
  return tensors;
}

}  // namespace tulle::topi::formats
