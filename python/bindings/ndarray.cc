// tulle.nd.NDArray.
#include "array_interop.h"
#include "convert.h"
#include "dlpack.h"
#include "gpu_streams.h"

namespace tulle::python {
namespace {

using runtime::Device;
using runtime::NDArray;

py::tuple to_tuple(const runtime::Shape& values) {
  py::tuple tuple(values.size());
  for (size_t i = 0; i < values.size(); ++i) tuple[i] = values[i];
  return tuple;
}

NDArray copy_to_device(const NDArray& array, Device device) {
  const NativeWork work;
  return array.copy(device);
}

void copy_elements(const NDArray& source, const NDArray& destination) {
  const NativeWork work;
  destination.copy_from(source);
}

py::object asnumpy(const NDArray& array) { return to_numpy(copy_to_device(array, Device::cpu())); }

py::object copyto(const NDArray& array, const py::object& target) {
  if (py::isinstance<Device>(target)) return py::cast(copy_to_device(array, target.cast<Device>()));
  const std::optional<NDArray> destination = share_array(target);
  if (!destination) {
    throw TypeError("copyto: target must be an array or a context, but is of type ",
                    type_name(target));
  }
  copy_elements(array, *destination);
  return target;
}

NDArray& copyfrom(NDArray& array, py::handle source) {
  copy_elements(array_like(source, array.dtype()), array);
  return array;
}

void assign_all(NDArray& array, py::handle key, py::handle source) {
  if (!py::isinstance<py::slice>(key) ||
      !key.equal(py::slice(py::none(), py::none(), py::none()))) {
    throw ValueError("only a whole array can be assigned to, as in a[:] = values");
  }
  copyfrom(array, source);
}

py::object as_numpy_view(const NDArray& array, py::handle dtype, py::handle copy) {
  const py::object numpy = py::module_::import("numpy");
  if (copy.is_none()) return numpy.attr("asarray")(to_numpy(array), dtype);
  return numpy.attr("array")(to_numpy(array), dtype, py::arg("copy") = copy);
}

/// The stream on which the receiver will use a GPU array, or none if it sees to the order itself.
std::optional<runtime::Stream> receiving_stream(py::handle stream) {
  if (stream.is_none()) return runtime::kLegacyStream;
  const int64_t number = to_int64(stream, "__dlpack__: stream");
  if (number == -1) return {};
  if (number == 0) throw ValueError("__dlpack__: stream must not be 0; the default stream is 1");
  return to_stream(stream, "__dlpack__: stream");
}

py::object as_capsule(const NDArray& array, py::handle stream, py::handle max_version,
                      py::handle device, py::handle copy) {
  if (!device.is_none() && !device.equal(dlpack_device(array.device()))) {
    throw ValueError("__dlpack__: the array is on ", array.device().name(),
                     ", not on the device asked for. Move it with copyto().");
  }
  const runtime::Shape version =
      max_version.is_none() ? runtime::Shape{} : to_shape(max_version, "__dlpack__: max_version");
  const bool versioned = !version.empty() && version.front() >= 1;
  const Device place = array.device();
  const NDArray shared = copy.ptr() == Py_True ? copy_to_device(array, place) : array;
  if (const auto receiver = place.type == kDLCUDA ? receiving_stream(stream) : std::nullopt) {
    runtime::order_streams(place, runtime::current_stream(place), *receiver);
  }
  return export_dlpack(shared, versioned ? CapsuleKind::kVersioned : CapsuleKind::kLegacy);
}

std::string represent(const NDArray& array) {
  return concat("<tulle.nd.NDArray shape=", std::string(py::repr(to_tuple(array.shape()))),
                ", dtype=", array.dtype(), ", ", array.device().name(), ">");
}

py::tuple reduce_for_pickle(const NDArray& array) {
  return py::make_tuple(py::module_::import("tulle.ndarray").attr("array"),
                        py::make_tuple(asnumpy(array), array.device()));
}

void bind_array(py::module_& core) {
  py::class_<NDArray>(core, "NDArray", made_by_tulle(), "A strided array on some device.")
      .def_property_readonly("shape", [](const NDArray& self) { return to_tuple(self.shape()); })
      .def_property_readonly("ndim", &NDArray::rank)
      .def_property_readonly("size", &NDArray::size, "The number of elements.")
      .def_property_readonly("dtype", [](const NDArray& self) { return self.dtype().name(); })
      .def_property_readonly("ctx", &NDArray::device)
      .def_property_readonly("context", &NDArray::device)
      .def("asnumpy", asnumpy, "Copy into a new NumPy array. numpy.asarray gives a view instead.")
      .def("numpy", asnumpy, "The same as asnumpy.")
      .def("copyto", copyto, py::arg("target"),
           "Copy into an array of the same shape and dtype, or into a new array on a context.")
      .def("copyfrom", copyfrom, py::arg("source_array"), py::return_value_policy::reference,
           "Overwrite the elements. Lists and NumPy arrays are cast to this array's dtype.")
      .def("__setitem__", assign_all)
      .def("__array__", as_numpy_view, py::arg("dtype") = py::none(), py::arg("copy") = py::none())
      .def("__dlpack__", as_capsule, py::kw_only(), py::arg("stream") = py::none(),
           py::arg("max_version") = py::none(), py::arg("dl_device") = py::none(),
           py::arg("copy") = py::none())
      .def("__dlpack_device__", [](const NDArray& self) { return dlpack_device(self.device()); })
      .def("__reduce__", reduce_for_pickle)
      .def("__repr__", represent);

  core.def("empty", [](py::handle shape, py::handle dtype, py::handle device) {
    const CallStreams streams = NativeWork::of_caller();
    const CallStreams::Scope scope(streams);
    return NDArray::empty(to_shape(shape, "empty: shape"), to_dtype(dtype, "empty: dtype"),
                          to_device(device, "empty: ctx"));
  });
  core.def("array", [](py::handle source, py::handle device) {
    return copy_to_device(array_like(source), to_device(device, "array: ctx"));
  });
  core.def("from_dlpack", [](py::handle source) {
    if (const std::optional<NDArray> array = share_array(source)) return *array;
    throw TypeError(
        "from_dlpack: expected a DLPack capsule or an object with __dlpack__, but found ",
        "one of type ", type_name(source));
  });
}

const Registration registration(Layer::kBase, bind_array);

}  // namespace
}  // namespace tulle::python
