// Arithmetic on shapes and strides that never overflows in silence.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tulle/runtime/dl_tensor.h"

namespace tulle::runtime {

inline int64_t element_bytes(const DLTensor& tensor) {
  return tensor.dtype.bits / 8 * tensor.dtype.lanes;
}

/// `unit` times the product of the lengths. Empty if a length is negative or the result overflows.
std::optional<int64_t> checked_size(const int64_t* shape, int rank, int64_t unit = 1);

/// The bytes from an array's lowest element to the end of its highest. Empty for an empty array.
struct Span {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool empty() const { return begin == end; }
  bool intersects(Span other) const { return begin < other.end && other.begin < end; }
  bool contains(Span other) const { return begin <= other.begin && other.end <= end; }
};

/// Empty if no memory could hold such an array: a length is negative, or sizes overflow.
/// Requires a rank in 0..kMaxRank. The functions below require a tensor that has a span.
std::optional<Span> span_of(const DLTensor& tensor);

/// In elements, also for a tensor without strides. It is 0 for an axis of length 1, whose stride
/// means nothing and which libraries fill as they please. Requires a non-empty array.
int64_t stride_of(const DLTensor& tensor, int axis);

/// Whether the elements lie in row-major order without gaps.
bool is_compact(const DLTensor& tensor);

/// As Python prints a tuple: "()", "(3,)", "(2, 3)".
std::string format_tuple(const int64_t* values, int count);

/// Such as "shape (2, 3) and strides (1, 2)".
std::string format_layout(const DLTensor& tensor);

}  // namespace tulle::runtime
