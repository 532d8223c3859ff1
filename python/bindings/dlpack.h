// DLPack's Python protocol, with both the legacy and the versioned capsule.
#pragma once

#include "bindings.h"
#include "gpu_streams.h"
#include "tulle/runtime/ndarray.h"

namespace tulle::python {

/// The start of DLPackExchangeAPI, the C functions that a class of arrays may offer since
/// DLPack 1.3. Each returns 0, or else raises in Python.
struct ExchangeFunctions {
  uint32_t major_version;
  uint32_t minor_version;
  void* older_functions;
  void* allocate;
  int (*share)(void* object, void** versioned_tensor);
  void* wrap;
  /// May be null.
  int (*describe)(void* object, DLTensor* tensor);
};

/// Null unless the class has its own. A subclass may override `__dlpack__`.
const ExchangeFunctions* exchange_functions(py::handle type);

/// Whether `object` is a capsule or has __dlpack__.
bool speaks_dlpack(py::handle object);

inline py::tuple dlpack_device(runtime::Device device) {
  return py::make_tuple(device.type, device.id);
}

/// Shares the memory of an object that speaks DLPack. On a GPU, the current stream waits for the
/// producer's work, and the memory is kept until Tulle's own is done.
runtime::NDArray import_dlpack(py::handle object);

/// The same for the length of one call, which leaves the order of the work to `streams`.
runtime::NDArray import_dlpack(py::handle object, CallStreams& streams);

enum class CapsuleKind { kLegacy, kVersioned };

/// Throws ValueError for a read-only array in a legacy capsule, which could not say so.
py::object export_dlpack(const runtime::NDArray& array, CapsuleKind kind);

}  // namespace tulle::python
