// tulle.nd.Context: a device, what it is like, and the stream that this thread uses on it.
#include <pybind11/stl.h>

#include "convert.h"
#include "dlpack.h"
#include "gpu_streams.h"
#include "tulle/runtime/gpu.h"

namespace tulle::python {
namespace {

using runtime::Device;
using runtime::gpu_properties;
using runtime::GpuProperties;

template <auto kMember>
auto property(Device device) {
  return gpu_properties(device).*kMember;
}

std::string compute_version(Device device) {
  const int arch = gpu_properties(device).arch;
  return concat(arch / 10, ".", arch % 10);
}

runtime::Stream stream_of(Device device) {
  gpu_properties(device);  // Refuses any other device.
  return runtime::current_stream(device);
}

py::object use_stream(Device device, py::handle stream, py::handle ordered) {
  gpu_properties(device);
  return py::module_::import("tulle._streams")
      .attr("scope")(device, to_stream(stream, "use_stream: stream"), ordered);
}

void bind_class(py::module_& core) {
  const py::call_guard<NativeWork> without_gil;
  py::class_<Device>(core, "Context", made_by_tulle(), "A device, which need not be present.")
      .def_readonly("device_type", &Device::type, "DLPack's number for the kind of device.")
      .def_readonly("device_id", &Device::id)
      .def_property_readonly("exist", &Device::exists, "Whether arrays can be allocated here.")
      .def_property_readonly("device_name", property<&GpuProperties::name>)
      .def_property_readonly("compute_version", compute_version, "Of a GPU, such as '9.0'.")
      .def_property_readonly("total_global_memory", property<&GpuProperties::memory_bytes>)
      .def_property_readonly("multi_processor_count", property<&GpuProperties::multiprocessors>)
      .def_property_readonly("warp_size", property<&GpuProperties::warp_size>)
      .def_property_readonly("max_threads_per_block", property<&GpuProperties::max_block_threads>)
      .def_property_readonly("max_thread_dimensions", property<&GpuProperties::max_block>)
      .def_property_readonly("max_shared_memory_per_block",
                             property<&GpuProperties::max_shared_bytes>)
      .def_property_readonly("stream", stream_of,
                             "The handle of this thread's CUDA stream; 1 is the default stream.")
      .def("use_stream", use_stream, py::arg("stream"), py::kw_only(), py::arg("ordered") = true,
           "A `with` block in which this thread's calls and copies go to another CUDA stream.\n\n"
           "`stream` is a handle, or a stream of PyTorch or CuPy. The block's work comes after\n"
           "Tulle's work before it and ahead of that after it, unless `ordered` is False.")
      .def("sync", &Device::synchronize, without_gil,
           "Wait for the work queued on the device, on all streams.")
      .def(
          "empty_cache", runtime::empty_gpu_cache, without_gil,
          "Give up the GPU memory that Tulle keeps for reuse, so that other libraries can have it.")
      .def("__eq__",
           [](Device self, py::handle other) {
             return py::isinstance<Device>(other) && self == other.cast<Device>();
           })
      .def("__hash__", [](Device self) { return py::hash(dlpack_device(self)); })
      .def("__reduce__",
           [](Device self) {
             return py::make_tuple(py::module_::import("tulle.ndarray").attr("context"),
                                   dlpack_device(self));
           })
      .def("__repr__", &Device::name);
}

const Registration registration(Layer::kBase, [](py::module_& core) {
  bind_class(core);
  core.def("context", [](py::handle kind, py::handle id) {
    const int number = to_int(id, "context: dev_id");
    if (py::isinstance<py::str>(kind)) return Device::parse(to_string(kind, "context"), number);
    const Device device{to_int(kind, "context: dev_type, unless it is a string,"), number};
    if (device.type < kDLCPU || device.id < 0) throw ValueError("there is no ", device.name());
    return device;
  });
  core.def("choose_stream", runtime::choose_stream);
  core.def("order_streams", runtime::order_streams);
});

}  // namespace
}  // namespace tulle::python
