// The state behind the driver's entry points. The stand-in for cuSPARSE shares it.
#pragma once

#include <cuda.h>

#include <functional>
#include <map>
#include <memory>

#include "stream.h"
#include "support.h"

namespace tulle::emulator {

/// Runs the body of an entry point under the one lock, once cuInit has been called.
CUresult enter(const char* name, const std::function<void()>& body);

/// The device whose context is current on this thread. Refuses if there is none.
int current_device();

/// Takes the special handles too.
Stream& stream_of_any_context(CUstream handle);
/// The same, but it refuses a stream of another context than the current one.
Stream& find_stream(CUstream handle);

/// Objects by the opaque pointers that the program holds, so that a stale one is refused.
template <typename Handle, typename Object>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    // Past the special handles of streams, and never the same twice.
    const auto handle = reinterpret_cast<Handle>(++count_ << 8);
    objects_[handle] = std::move(object);
    return handle;
  }

  Object& operator[](Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE, "a stale or invalid handle");
    return *found->second;
  }

  void remove(Handle handle) {
    require(objects_.erase(handle) == 1, CUDA_ERROR_INVALID_HANDLE, "a stale or invalid handle");
  }

 private:
  uintptr_t count_ = 0;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace tulle::emulator
