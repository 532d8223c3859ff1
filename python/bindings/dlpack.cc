#include "dlpack.h"

#include "convert.h"
#include "tensors.h"

namespace tulle::python {
namespace {

using runtime::Access;
using runtime::NDArray;

/// DLManagedTensorVersioned, whose layout DLPack 1.x fixes and the 0.6 header lacks.
struct VersionedTensor {
  static constexpr uint32_t kMajorVersion = 1;
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major_version;
  uint32_t minor_version;
  void* manager_ctx;
  void (*deleter)(VersionedTensor* self);
  uint64_t flags;
  DLTensor dl_tensor;
};

// A consumer renames the capsule to say that it now owns the tensor.
constexpr char kLegacyName[] = "dltensor";
constexpr char kUsedLegacyName[] = "used_dltensor";
constexpr char kVersionedName[] = "dltensor_versioned";
constexpr char kUsedVersionedName[] = "used_dltensor_versioned";

/// Null if the capsule has another name.
template <typename Managed>
Managed* peek(PyObject* capsule, const char* name) {
  if (!PyCapsule_IsValid(capsule, name)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
}

template <typename Managed>
void release(Managed* managed) {
  if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
}

template <typename Managed, const char* kName>
py::object make_capsule(Managed* managed) {
  PyObject* capsule =
      PyCapsule_New(managed, kName, [](PyObject* self) { release(peek<Managed>(self, kName)); });
  if (capsule == nullptr) {
    release(managed);
    throw py::error_already_set();
  }
  return py::reinterpret_steal<py::object>(capsule);
}

py::object request_capsule(py::handle object, const std::optional<GpuOrigin>& origin) {
  constexpr int kNoOrdering = -1;
  try {
    const OnItsDevice current(object, origin);
    const py::object method = object.attr("__dlpack__");
    py::dict options;
    if (origin) {
      options["stream"] = origin->stream ? py::int_(kNoOrdering)
                                         : py::int_(runtime::current_stream(origin->device));
    }
    try {
      options["max_version"] = py::make_tuple(VersionedTensor::kMajorVersion, 0);
      return method(**options);
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      options.attr("pop")("max_version");  // A producer from before DLPack 1.0.
      return method(**options);
    }
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, "the " + type_name(object) + " cannot be shared through DLPack");
  }
}

/// Null if `__dlpack__` must be asked, which takes PyTorch several times as long.
py::object capsule_without_python(py::handle object) {
  const ExchangeFunctions* functions = exchange_functions(py::type::handle_of(object));
  // PyTorch's C function shares a tensor whose gradient would be lost, which its method refuses.
  if (functions == nullptr || requires_gradient(object)) return {};
  void* tensor = nullptr;
  if (functions->share(object.ptr(), &tensor) == 0)
    return make_capsule<VersionedTensor, kVersionedName>(static_cast<VersionedTensor*>(tensor));
  PyErr_Clear();  // The method says why more clearly.
  return {};
}

NDArray consume(py::handle capsule) {
  if (auto* legacy = peek<DLManagedTensor>(capsule.ptr(), kLegacyName)) {
    PyCapsule_SetName(capsule.ptr(), kUsedLegacyName);
    return NDArray::from_dlpack(legacy);
  }
  auto* versioned = peek<VersionedTensor>(capsule.ptr(), kVersionedName);
  if (versioned == nullptr) {
    throw ValueError("expected a DLPack capsule that has not been consumed yet");
  }
  if (versioned->major_version != VersionedTensor::kMajorVersion) {
    throw ValueError("expected DLPack version ", VersionedTensor::kMajorVersion, ", but found ",
                     versioned->major_version);
  }
  PyCapsule_SetName(capsule.ptr(), kUsedVersionedName);
  const bool read_only = (versioned->flags & VersionedTensor::kReadOnly) != 0;
  return NDArray::borrow(versioned->dl_tensor,
                         std::shared_ptr<VersionedTensor>(versioned, release<VersionedTensor>),
                         read_only ? Access::kReadOnly : Access::kReadWrite);
}

struct Received {
  NDArray array;
  /// Set for an array on a GPU that is there. If it has a stream, nothing was ordered yet.
  std::optional<GpuOrigin> origin;
};

Received receive(py::handle object) {
  const std::optional<DLTensor> plain = TensorReader().describe(object);
  if (plain && plain->device.device_type == kDLCPU) {
    if (const py::object capsule = capsule_without_python(object)) return {consume(capsule), {}};
  }
  const bool is_capsule = PyCapsule_CheckExact(object.ptr());
  const std::optional<GpuOrigin> origin = is_capsule ? std::nullopt : gpu_origin(object);
  auto capsule = py::reinterpret_borrow<py::object>(is_capsule ? object : py::handle());
  if (!capsule && !origin) capsule = capsule_without_python(object);
  NDArray array = consume(capsule ? capsule : request_capsule(object, origin));
  const runtime::Device device = array.device();
  if (device.type != kDLCUDA || !device.exists()) return {std::move(array), {}};
  return {std::move(array), GpuOrigin{device, origin ? origin->stream : std::nullopt}};
}

}  // namespace

const ExchangeFunctions* exchange_functions(py::handle type) {
  PyObject* members = reinterpret_cast<PyTypeObject*>(type.ptr())->tp_dict;
  PyObject* table = members ? PyDict_GetItemString(members, "__dlpack_c_exchange_api__") : nullptr;
  const auto* functions = peek<ExchangeFunctions>(table, "dlpack_exchange_api");
  const bool is_known = functions && functions->major_version == VersionedTensor::kMajorVersion;
  return is_known ? functions : nullptr;
}

bool speaks_dlpack(py::handle object) {
  return is_plain_tensor(object) || PyCapsule_CheckExact(object.ptr()) ||
         py::hasattr(object, "__dlpack__");
}

NDArray import_dlpack(py::handle object) {
  const auto [array, origin] = receive(object);
  if (!origin) return array;
  const auto [device, stream] = *origin;
  if (stream) runtime::follow_stream(device, *stream, runtime::current_stream(device));
  return NDArray::borrow(
      array.tensor(),
      runtime::outlast_queued_work(std::make_shared<NDArray>(array), device, stream),
      array.access());
}

NDArray import_dlpack(py::handle object, CallStreams& streams) {
  const auto [array, origin] = receive(object);
  if (origin) streams.add_foreign(*origin);
  return array;
}

py::object export_dlpack(const NDArray& array, CapsuleKind kind) {
  const bool read_only = array.access() == Access::kReadOnly;
  if (kind == CapsuleKind::kLegacy) {
    if (read_only) {
      throw ValueError(
          "a read-only array can only be shared through DLPack 1.0 or later, which "
          "the receiver did not ask for. Pass it a copy.");
    }
    return make_capsule<DLManagedTensor, kLegacyName>(array.to_dlpack());
  }
  struct Export {
    NDArray array;
    VersionedTensor managed;
  };
  auto* exported = new Export{array, {}};
  exported->managed = {
      VersionedTensor::kMajorVersion,
      0,
      exported,
      [](VersionedTensor* self) { delete static_cast<Export*>(self->manager_ctx); },
      read_only ? VersionedTensor::kReadOnly : 0,
      array.tensor()};
  return make_capsule<VersionedTensor, kVersionedName>(&exported->managed);
}

}  // namespace tulle::python
