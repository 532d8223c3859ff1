// What each format of layouts.h provides.
#pragma once

#include <algorithm>
#include <vector>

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
Format panels();
Format sliced();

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
