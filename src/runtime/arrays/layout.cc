#include "runtime/arrays/layout.h"

#include <algorithm>

namespace tulle::runtime {
namespace {

// Above any address space, and low enough that sums of a few spans cannot overflow.
constexpr int64_t kMaxSpanBytes = int64_t{1} << 58;

}  // namespace

std::optional<int64_t> checked_size(const int64_t* shape, int rank, int64_t unit) {
  int64_t size = unit;
  bool overflow = false;
  bool empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) return {};
    empty |= shape[axis] == 0;
    overflow |= __builtin_mul_overflow(size, shape[axis], &size);
  }
  if (overflow && !empty) return {};
  return size;
}

std::optional<Span> span_of(const DLTensor& tensor) {
  const std::optional<int64_t> size = checked_size(tensor.shape, tensor.ndim);
  if (!size) return {};
  if (*size == 0) return Span{};
  const int64_t bytes = element_bytes(tensor);
  int64_t below = 0;
  int64_t above = bytes;
  const auto extend = [&](int64_t steps, int64_t stride) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(steps, stride, &reach) ||
        __builtin_mul_overflow(reach, bytes, &reach) || reach < -kMaxSpanBytes ||
        reach > kMaxSpanBytes) {
      return false;
    }
    below += std::max<int64_t>(-reach, 0);
    above += std::max<int64_t>(reach, 0);
    return below + above <= kMaxSpanBytes;
  };
  if (tensor.strides == nullptr) {
    if (!extend(*size - 1, 1)) return {};
  } else {
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (!extend(tensor.shape[axis] - 1, tensor.strides[axis])) return {};
    }
  }
  const auto address = reinterpret_cast<uintptr_t>(address_of(tensor));
  const Span span{address - below, address + above};
  if (span.begin > span.end) return {};
  return span;
}

int64_t stride_of(const DLTensor& tensor, int axis) {
  if (tensor.shape[axis] == 1) return 0;
  if (tensor.strides != nullptr) return tensor.strides[axis];
  int64_t stride = 1;
  for (int inner = axis + 1; inner < tensor.ndim; ++inner) stride *= tensor.shape[inner];
  return stride;
}

bool is_compact(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  if (std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
  int64_t expected = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

std::string format_tuple(const int64_t* values, int count) {
  std::string text = "(";
  for (int i = 0; i < count; ++i) text += (i > 0 ? ", " : "") + std::to_string(values[i]);
  return text + (count == 1 ? ",)" : ")");
}

std::string format_layout(const DLTensor& tensor) {
  const std::string shape = "shape " + format_tuple(tensor.shape, tensor.ndim);
  if (tensor.strides == nullptr) return shape;
  return shape + " and strides " + format_tuple(tensor.strides, tensor.ndim);
}

}  // namespace tulle::runtime
