// What each format of layouts.h provides.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/product.h"
#include "tulle/topi/layouts.h"

namespace tulle::topi::layouts {

struct ParameterRange {
  const char* name;
  int64_t fallback;
  int64_t least;
  int64_t most;
};

/// The arguments of `product`, whose ranks and lengths have been checked.
struct ProductOperands {
  const LaidOutMatrix& matrix;
  const Tensor& dense;
  bool transposed;
  const Target& target;
  const Choices& choices;

  DataType sum_type() const { return topi::sum_type(matrix.values.dtype(), dense.dtype()); }
  int64_t parameter(const char* name) const { return matrix.layout.parameters.at(name); }
  /// 1 for a vector.
  Expr width() const;
  /// What the matrix's column `k` multiplies for the result's column `j`, in `sum_type`.
  Expr factor(const Expr& k, const Expr& j) const;
  /// The product of a format whose first two structure arrays are `indices` and `indptr`.
  Product by_rows() const;
  /// The product in its final layout, from its `element(row, j)`.
  Tensor result(const std::function<Expr(const Expr&, const Expr&)>& element, std::any note) const;
};

struct Format {
  const char* name;
  std::vector<ParameterRange> parameters;
  /// Gets a layout with every parameter given and in range.
  Inspection (*inspect)(const sparse::Pattern& pattern, const Layout& layout);
  /// Fills in the values and structure of `matrix`.
  void (*declare)(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix);
  Tensor (*product)(const ProductOperands& operands);
};

Format csr();
Format segments();
Format bsr();
Format sorted();
Format binned();
Format panels();
Format sliced();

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

}  // namespace tulle::topi::layouts
