// What each format provides. A format is one folder, and one line in each of the two lists of them:
// below, and in `all_formats`.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "formats/folding.h"
#include "formats/survey.h"

namespace tulle::topi::formats {

struct ParameterRange {
  const char* name;
  int64_t fallback;
  int64_t least;
  int64_t most;
};

struct Format {
  const char* name;
  std::vector<ParameterRange> parameters;
  /// Gets a layout with every parameter given and in range.
  Inspection (*inspect)(const sparse::Pattern& pattern, const Layout& layout);
  /// Fills in the values and structure of `matrix`.
  void (*declare)(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix);
  /// Defines the stages, of which the last carries the format's LoopNest.
  Tensor (*fold)(const Folding& folding);
  /// Its plan, if it suits the product better than plain CSR does.
  std::optional<Plan> (*claim)(const Survey& survey) = nullptr;
  /// The plans that tuning is to try against `first`, which may be in any format.
  std::vector<Plan> (*rivals)(const Survey& survey, const Plan& first) = nullptr;
  /// In place of `inspect`, for a layout that serves only the CSR `data`.
  Inspection (*fit)(const sparse::Pattern& pattern, const Layout& layout,
                    const runtime::NDArray* data) = nullptr;
};

Format csr();
Format segments();
Format bsr();
Format sorted();
Format clustered();
Format binned();
Format panels();
Format sliced();
Format spans();
Format filter();
Format quads();
Format filled();
Format tiles();
Format dense();

/// In the order in which they may claim a product.
const std::vector<Format>& all_formats();

/// The base-2 logarithm of a parameter. Throws ValueError unless that is whole.
int shift_of(const Layout& layout, const char* name);

/// With more entries or columns than this, a padded format might outgrow 32-bit offsets.
constexpr int64_t kMaxSmallEntries = int64_t{1} << 29;
/// Throws ValueError unless the pattern, and an array of so many `elements`, suit such offsets.
void expect_small(const Layout& layout, const sparse::Pattern& pattern, double elements);

/// For each structure array, a placeholder of its type with the name and shape given.
std::vector<Tensor> placeholders_like(const Inspection& inspection,
                                      const std::vector<std::pair<const char*, Shape>>& arrays);

/// An uninitialised host array of integers.
template <typename Integer>
runtime::NDArray integer_array(const runtime::Shape& shape) {
  constexpr uint8_t kBits = 8 * sizeof(Integer);
  return runtime::NDArray::empty(shape, std::is_signed_v<Integer> ? DataType::signed_int(kBits)
                                                                  : DataType::unsigned_int(kBits));
}

template <typename Integer>
runtime::NDArray array_of(const std::vector<Integer>& elements, runtime::Shape shape = {}) {
  if (shape.empty()) shape = {static_cast<int64_t>(elements.size())};
  runtime::NDArray array = integer_array<Integer>(shape);
  std::copy(elements.begin(), elements.end(), array.data<Integer>());
  return array;
}

}  // namespace tulle::topi::formats
