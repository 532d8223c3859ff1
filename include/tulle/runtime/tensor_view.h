// Passes the caller's own buffers to a compiled function, without copying or allocating.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

#include "tulle/base/error.h"
#include "tulle/runtime/value.h"

namespace tulle::runtime {

/// The data type that matches a C++ number type.
template <typename Element>
constexpr DataType data_type_of() {
  using Plain = std::remove_cv_t<Element>;
  constexpr bool kIsComplex =
      std::is_same_v<Plain, std::complex<float>> || std::is_same_v<Plain, std::complex<double>>;
  static_assert(kIsComplex || (std::is_arithmetic_v<Element> && sizeof(Element) <= 8),
                "Tulle has no such data type; for float16 or bfloat16, fill in a DLTensor");
  constexpr uint8_t kBits = 8 * sizeof(Element);
  if (kIsComplex) return DataType::complex(kBits);
  if (std::is_same_v<Plain, bool>) return DataType::boolean();
  if (std::is_floating_point_v<Element>) return DataType::floating(kBits);
  return std::is_signed_v<Element> ? DataType::signed_int(kBits) : DataType::unsigned_int(kBits);
}

/// A compact row-major array in memory that outlives it. Constant elements cannot be an output.
template <size_t kRank>
class TensorView {
 public:
  template <typename Element>
  TensorView(Element* data, const int64_t (&shape)[kRank], Device device = Device::cpu())
      : access_(std::is_const_v<Element> ? Access::kReadOnly : Access::kReadWrite) {
    std::copy_n(shape, kRank, shape_.begin());
    tensor_.data = const_cast<std::remove_const_t<Element>*>(data);
    tensor_.device = to_dl_device(device);
    tensor_.ndim = kRank;
    tensor_.dtype = to_dl_type(data_type_of<Element>());
    tensor_.shape = shape_.data();
  }

  TensorView(const TensorView& other) { *this = other; }
  TensorView& operator=(const TensorView& other) {
    shape_ = other.shape_;
    tensor_ = other.tensor_;
    tensor_.shape = shape_.data();
    access_ = other.access_;
    return *this;
  }

  /// Valid as long as this object.
  const DLTensor& tensor() const { return tensor_; }
  operator Value() const { return {tensor_, access_}; }

 private:
  std::array<int64_t, kRank> shape_{};
  DLTensor tensor_{};
  Access access_ = Access::kReadOnly;
};

/// A contiguous container, such as a std::vector, as an array of this shape:
/// `f(view(x, {batch, 512}), view(y, {batch, 2048}))`. Throws ValueError if the sizes differ.
template <typename Container, size_t kRank>
TensorView<kRank> view(Container& elements, const int64_t (&shape)[kRank]) {
  // A double does not wrap around, and is exact for every size that fits in memory.
  double wanted = 1;
  for (const int64_t length : shape) wanted *= static_cast<double>(length);
  if (wanted != static_cast<double>(std::size(elements))) {
    std::string lengths;
    for (const int64_t length : shape) lengths += concat(lengths.empty() ? "" : ", ", length);
    throw ValueError("view: the shape (", lengths, ") does not fit a container of ",
                     std::size(elements), " elements");
  }
  return {std::data(elements), shape};
}

/// A contiguous container as an array of rank 1.
template <typename Container>
TensorView<1> view(Container& elements) {
  return {std::data(elements), {static_cast<int64_t>(std::size(elements))}};
}

}  // namespace tulle::runtime
