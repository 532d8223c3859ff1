#include "tulle/runtime/ndarray.h"

#include <algorithm>

#include "runtime/arrays/device_api.h"
#include "runtime/arrays/layout.h"
#include "runtime/arrays/overlap.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

std::string format_shape(const Shape& shape) {
  return format_tuple(shape.data(), static_cast<int>(shape.size()));
}

void check_rank(int64_t rank) {
  if (rank < 0 || rank > kMaxRank) {
    throw ValueError("an array has at most ", kMaxRank, " axes, but this one has ", rank);
  }
}

/// Points into `shape`.
DLTensor describe(void* data, const Shape& shape, DataType dtype, Device device) {
  DLTensor tensor{};
  tensor.data = data;
  tensor.device = to_dl_device(device);
  tensor.ndim = static_cast<int>(shape.size());
  tensor.dtype = to_dl_type(dtype);
  tensor.shape = const_cast<int64_t*>(shape.data());
  return tensor;
}

Shape compact_strides(const Shape& shape, int64_t size) {
  // The other lengths of an empty array may have a product that overflows.
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); size > 0 && axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

}  // namespace

NDArray NDArray::empty(const Shape& shape, DataType dtype, Device device) {
  check_rank(shape.size());
  if (std::any_of(shape.begin(), shape.end(), [](int64_t length) { return length < 0; })) {
    throw ValueError("an array's lengths must not be negative, but its shape is ",
                     format_shape(shape));
  }
  const DeviceApi& api = DeviceApi::of(device);
  const auto bytes = checked_size(shape.data(), static_cast<int>(shape.size()), dtype.bytes());
  void* data = bytes ? api.allocate(device.id, *bytes) : nullptr;
  if (data == nullptr) {
    throw MemoryError("cannot allocate ", bytes ? concat(*bytes) : "more than 2^63", " bytes on ",
                      device.name(), " for an array of shape ", format_shape(shape), " and dtype ",
                      dtype);
  }
  std::shared_ptr<void> owner(data,
                              [&api, device](void* memory) { api.release(device.id, memory); });
  return borrow(describe(data, shape, dtype, device), std::move(owner));
}

NDArray NDArray::borrow(const DLTensor& tensor, std::shared_ptr<void> owner, Access access) {
  check_rank(tensor.ndim);
  const std::optional<DataType> dtype = from_dl_type(tensor.dtype);
  if (!dtype) throw TypeError("arrays of dtype ", dl_type_name(tensor.dtype), " are not supported");
  if (tensor.ndim > 0 && tensor.shape == nullptr) throw ValueError("an array's shape is null");
  const std::optional<Span> span = span_of(tensor);
  if (!span) throw ValueError("no array can have ", format_layout(tensor));
  if (!span->empty() && tensor.data == nullptr) {
    throw ValueError("an array of ", format_layout(tensor), " has a null data pointer");
  }

  auto layout = std::make_shared<Layout>();
  layout->shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  layout->size = *checked_size(tensor.shape, tensor.ndim);
  layout->strides = tensor.strides != nullptr ? Shape(tensor.strides, tensor.strides + tensor.ndim)
                                              : compact_strides(layout->shape, layout->size);
  layout->dtype = *dtype;
  layout->access = access;
  layout->owner = std::move(owner);
  layout->tensor = describe(address_of(tensor), layout->shape, *dtype, device_of(tensor));
  layout->tensor.strides = layout->strides.data();
  return NDArray(std::move(layout));
}

NDArray NDArray::from_dlpack(DLManagedTensor* tensor) {
  if (tensor == nullptr) throw ValueError("from_dlpack: the tensor is null");
  std::shared_ptr<DLManagedTensor> owner(tensor, [](DLManagedTensor* managed) {
    if (managed->deleter != nullptr) managed->deleter(managed);
  });
  return borrow(tensor->dl_tensor, std::move(owner));
}

DLManagedTensor* NDArray::to_dlpack() const {
  struct Export {
    NDArray array;
    DLManagedTensor managed;
  };
  auto* exported = new Export{*this, {tensor(), nullptr, nullptr}};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Export*>(self->manager_ctx);
  };
  return &exported->managed;
}

NDArray NDArray::view(const Shape& shape, const Shape& strides, int64_t offset) const {
  check_rank(shape.size());
  if (strides.size() != shape.size()) {
    throw ValueError("view: shape ", format_shape(shape), " needs ", shape.size(),
                     " strides, but got ", format_shape(strides));
  }
  DLTensor viewed = describe(data(), shape, dtype(), device());
  viewed.strides = const_cast<int64_t*>(strides.data());
  int64_t byte_offset = 0;
  const bool overflow = __builtin_mul_overflow(offset, dtype().bytes(), &byte_offset);
  viewed.byte_offset = byte_offset;
  const std::optional<Span> span = span_of(viewed);
  if (overflow || !span || !(span->empty() || span_of(tensor())->contains(*span))) {
    throw ValueError("view: ", format_layout(viewed), " at offset ", offset,
                     " do not fit in an array of ", format_layout(tensor()));
  }
  return borrow(viewed, layout_->owner, access());
}

NDArray NDArray::copy(Device device) const {
  NDArray result = empty(shape(), dtype(), device);
  result.copy_from(*this);
  return result;
}

void NDArray::copy_from(const NDArray& source) const {
  if (source.dtype() != dtype()) {
    throw TypeError("cannot copy an array of dtype ", source.dtype(), " into one of dtype ",
                    dtype());
  }
  if (source.shape() != shape()) {
    throw ValueError("cannot copy an array of shape ", format_shape(source.shape()),
                     " into one of shape ", format_shape(shape()));
  }
  if (access() == Access::kReadOnly) throw ValueError("cannot copy into a read-only array");
  if (may_overlap_itself(tensor())) {
    throw ValueError("cannot copy into an array of ", format_layout(tensor()),
                     ": its elements share memory");
  }
  const DeviceApi& source_api = DeviceApi::of(source.device());
  const DeviceApi& api = DeviceApi::of(device());
  if (size() == 0) return;
  if (source.device() == device() && may_overlap(source.tensor(), tensor())) {
    return copy_from(source.copy());
  }
  (device().is_cpu() ? source_api : api).copy(source.tensor(), tensor());
}

bool NDArray::is_compact() const { return runtime::is_compact(tensor()); }

}  // namespace tulle::runtime
