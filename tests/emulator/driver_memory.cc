// The driver's entry points that allocate, copy and fill memory.
#include <cstring>

#include "device.h"
#include "driver.h"
#include "memory.h"

namespace tulle::emulator {
namespace {

/// A copy from ordinary host memory is staged up to this size, and waits beyond it.
constexpr size_t kStagingBytes = 1 << 20;

uint64_t address_of(const void* host) { return reinterpret_cast<uint64_t>(host); }

/// Whether the device can reach `host` by itself.
bool is_pinned(const void* host) {
  require(!is_device_address(address_of(host)), CUDA_ERROR_INVALID_VALUE, host,
          " is device memory, where host memory is expected");
  return find_allocation(address_of(host)) != nullptr;
}

void copy_on_device(uint64_t to, uint64_t from, size_t size, Stream& stream) {
  bytes_at(to, size);
  bytes_at(from, size);
  require(to + size <= from || from + size <= to, CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  stream.enqueue([=] { std::memcpy(bytes_at(to, size), bytes_at(from, size), size); });
}

void copy_to_device(uint64_t to, const void* from, size_t size, Stream& stream) {
  if (is_pinned(from)) return copy_on_device(to, address_of(from), size, stream);
  char* const target = bytes_at(to, size);
  if (size > kStagingBytes) {
    stream.end().reach();
    std::memcpy(target, from, size);
  } else {
    stream.enqueue([to, staged = std::string(static_cast<const char*>(from), size)] {
      staged.copy(bytes_at(to, staged.size()), staged.size());
    });
  }
}

void copy_to_host(void* to, uint64_t from, size_t size, Stream& stream) {
  if (is_pinned(to)) return copy_on_device(address_of(to), from, size, stream);
  stream.end().reach();
  throw_task_failure();
  std::memcpy(to, bytes_at(from, size), size);
}

/// Transfers of no bytes succeed whatever their addresses.
CUresult transfer(const char* name, CUstream handle, size_t size,
                  const std::function<void(Stream&)>& body) {
  return enter(name, [&] {
    Stream& stream = find_stream(handle);
    if (size > 0) body(stream);
  });
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return enter(__func__, [&] {
    current_device();
    *free = free_memory();
    *total = total_memory();
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return enter(__func__, [&] {
    forbid_strict_capture();
    *address = allocate(Space::kDevice, current_device(), size);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return enter(__func__, [&] {
    Stream::finish_all(current_device());
    release(Space::kDevice, address);
  });
}

CUresult cuMemHostAlloc(void** host, size_t size, unsigned) {
  return enter(__func__, [&] {
    forbid_strict_capture();
    *host = reinterpret_cast<void*>(allocate(Space::kPinned, current_device(), size));
  });
}

CUresult cuMemFreeHost(void* host) {
  return enter(__func__, [&] {
    Stream::finish_all(current_device());
    release(Space::kPinned, address_of(host));
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
  return enter(__func__, [&] {
    current_device();
    require(is_pinned(host), CUDA_ERROR_INVALID_VALUE, host, " is not pinned");
    *address = address_of(host);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream handle) {
  return transfer(__func__, handle, size,
                  [&](Stream& stream) { copy_to_device(to, from, size, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream handle) {
  return transfer(__func__, handle, size,
                  [&](Stream& stream) { copy_to_host(to, from, size, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  return transfer(__func__, handle, size,
                  [&](Stream& stream) { copy_on_device(to, from, size, stream); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  const CUresult status = cuMemcpyDtoHAsync(to, from, size, nullptr);
  return status == CUDA_SUCCESS ? cuStreamSynchronize(nullptr) : status;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream handle) {
  return transfer(__func__, handle, size, [&](Stream& stream) {
    bytes_at(to, size);
    stream.enqueue([=] { std::memset(bytes_at(to, size), value, size); });
  });
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
                           size_t height, CUstream handle) {
  CUresult status = pitch < width ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  for (size_t row = 0; row < height && status == CUDA_SUCCESS; ++row)
    status = cuMemsetD8Async(to + row * pitch, value, width, handle);
  return status;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
  return cuMemsetD8Async(to, value, size, nullptr);
}

}  // extern "C"

}  // namespace tulle::emulator
