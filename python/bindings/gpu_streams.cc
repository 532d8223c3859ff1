#include "gpu_streams.h"

#include <algorithm>

#include "convert.h"
#include "tensors.h"
#include "tulle/runtime/gpu.h"

namespace tulle::python {
namespace {

using runtime::Device;
using runtime::Stream;

/// Null unless the library is imported and `object` is of its class. It never imports.
py::object library_of(py::handle object, const char* library, const char* class_name) {
  const py::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), library);
  if (!module) return {};
  const py::object type = py::getattr(module, class_name, py::none());
  if (!PyType_Check(type.ptr()) || !py::isinstance(object, type)) return {};
  return py::reinterpret_borrow<py::object>(module);
}

Stream from_handle(py::handle handle) {
  return std::max(handle.cast<Stream>(), runtime::kLegacyStream);
}

Stream torch_stream(const py::object& torch, int id) {
  // The public call builds a Stream object, which takes longer than a small kernel.
  const py::object raw = py::getattr(torch.attr("_C"), "_cuda_getCurrentRawStream", py::none());
  if (!raw.is_none()) return from_handle(raw(id));
  return from_handle(torch.attr("cuda").attr("current_stream")(id).attr("cuda_stream"));
}

Stream cupy_stream(const py::object& cupy, int id) {
  return from_handle(cupy.attr("cuda").attr("get_current_stream")(id).attr("ptr"));
}

/// The current stream of PyTorch, or else of CuPy. It starts neither.
Stream ambient_stream(int id) {
  const auto imported = [](const char* name) {
    return py::reinterpret_borrow<py::object>(PyDict_GetItemString(PyImport_GetModuleDict(), name));
  };
  const auto has_cuda = [](const py::object& module) {
    return module && py::hasattr(module, "cuda");
  };
  Stream stream = runtime::kLegacyStream;
  if (const py::object torch = imported("torch");
      has_cuda(torch) && torch.attr("cuda").attr("is_initialized")().cast<bool>()) {
    stream = torch_stream(torch, id);
  }
  const py::object cupy = imported("cupy");
  return stream == runtime::kLegacyStream && has_cuda(cupy) ? cupy_stream(cupy, id) : stream;
}

/// A tracer would record the tensors around a call, but not the call.
void refuse_tracers() {
  if (!is_recording()) return;
  throw ValueError(
      "PyTorch is tracing, and would not see this use of a tensor. Make the call outside the "
      "traced function; products and tulle.ops without out= can be traced.");
}

std::optional<GpuOrigin> find_origin(py::handle object) {
  if (const py::object torch = library_of(object, "torch", "Tensor")) {
    refuse_tracers();
    if (object.attr("is_neg")().cast<bool>()) {
      throw ValueError(
          "the tensor is a negated view, which DLPack cannot express. Pass tensor.resolve_neg().");
    }
    if (object.attr("is_conj")().cast<bool>()) {
      throw ValueError(
          "the tensor is a conjugated view, which DLPack cannot express. Pass "
          "tensor.resolve_conj().");
    }
    if (!object.attr("is_cuda").cast<bool>()) return {};
    const int id = object.attr("get_device")().cast<int>();
    return GpuOrigin{Device::cuda(id), torch_stream(torch, id)};
  }
  const py::object ask = py::getattr(object, "__dlpack_device__", py::none());
  if (ask.is_none()) return {};
  const runtime::Shape place = to_shape(ask(), "__dlpack_device__");
  if (place.size() != 2 || place[0] != kDLCUDA) return {};
  const auto device = Device::cuda(static_cast<int>(place[1]));
  const py::object cupy = library_of(object, "cupy", "ndarray");
  if (!cupy) return GpuOrigin{device, {}};
  return GpuOrigin{device, cupy_stream(cupy, device.id)};
}

}  // namespace

std::optional<GpuOrigin> gpu_origin(py::handle object) {
  try {
    return find_origin(object);
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, "the " + type_name(object) + " cannot be shared through DLPack");
  }
}

Stream to_stream(py::handle object, const std::string& what) {
  auto handle = py::reinterpret_borrow<py::object>(object);
  if (py::hasattr(object, "cuda_stream")) {
    handle = object.attr("cuda_stream");
  } else if (py::hasattr(object, "ptr")) {
    handle = object.attr("ptr");
  } else if (py::hasattr(object, "__cuda_stream__")) {
    handle = object.attr("__cuda_stream__")()[py::int_(1)];
  }
  const int64_t value = to_int64(handle, what);
  // The driver follows a handle as a pointer, so a count or a device's number would crash it.
  constexpr int64_t kLowestHandle = 256;
  if (value < 0 || (value > int64_t{runtime::kPerThreadStream} && value < kLowestHandle)) {
    throw ValueError(what, " must be the handle of a CUDA stream, but is ", value);
  }
  return std::max(static_cast<Stream>(value), runtime::kLegacyStream);
}

OnItsDevice::OnItsDevice(py::handle object, const std::optional<GpuOrigin>& origin) {
  const py::object torch = origin ? library_of(object, "torch", "Tensor") : py::object();
  if (!origin || !torch) return;
  guard_ = torch.attr("cuda").attr("device")(origin->device.id);
  guard_.attr("__enter__")();
}

OnItsDevice::~OnItsDevice() {
  if (!guard_) return;
  const py::error_scope pending;
  Py_XDECREF(PyObject_CallMethod(guard_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
}

void CallStreams::add_foreign(const GpuOrigin& origin) {
  if (!device_) device_ = origin.device;
  if (device_ != origin.device) return;
  if (!origin.stream) {
    has_unknown_ = true;
  } else if (std::count(streams_.begin(), streams_.end(), *origin.stream) == 0) {
    streams_.at(count_++) = *origin.stream;
  }
}

void CallStreams::add_ambient() {
  if (device_ || !may_use_gpu_) return;
  int id = 0;
  for (uint64_t rest = runtime::gpus_in_use(); rest != 0; rest >>= 1U, ++id) {
    if ((rest & 1U) == 0 || runtime::chosen_stream(Device::cuda(id))) continue;
    if (const Stream stream = ambient_stream(id); stream != runtime::kLegacyStream)
      return add_foreign({Device::cuda(id), stream});
  }
}

void CallStreams::Scope::enter(Device device) {
  const Stream own = runtime::current_stream(device);
  const Stream stream =
      streams_.has_unknown_ ? own : runtime::chosen_stream(device).value_or(streams_.streams_[0]);
  for (; count_ < streams_.count_; ++count_) others_.at(count_) = streams_.streams_.at(count_);
  if (streams_.has_own_) others_.at(count_++) = own;
  for (int i = 0; i < count_; ++i) runtime::follow_stream(device, others_.at(i), stream);
  exceptions_ = std::uncaught_exceptions();
  stream_.emplace(device, stream);
}

void CallStreams::Scope::leave() {
  const Device device = streams_.device_.value_or(Device::cuda());
  try {
    for (int i = 0; i < count_; ++i)
      runtime::follow_stream(device, runtime::current_stream(device), others_.at(i));
    // Such a library may read the result, or reuse an input's memory, on any stream.
    if (streams_.has_unknown_) runtime::synchronize_stream(device);
  } catch (const Error&) {
    if (std::uncaught_exceptions() == exceptions_) throw;
  }
}

CallStreams NativeWork::of_caller() {
  CallStreams streams;
  streams.add_own(Device::cuda());
  streams.add_ambient();
  return streams;
}

}  // namespace tulle::python
