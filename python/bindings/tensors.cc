#include "tensors.h"

#include <algorithm>
#include <array>

#include "dlpack.h"
#include "graph_values.h"
#include "tulle/runtime/operands.h"
#include "tulle/runtime/pages.h"

namespace tulle::python {
namespace {

/// What is used of PyTorch. It lives as long as the process.
struct Torch {
  py::handle module;
  py::handle tensor;
  py::handle parameter;
  py::handle forward_ad;
  /// Each gives something true if a tracer may be at work.
  std::array<py::handle, 3> signs;
  const ExchangeFunctions* functions;
};

/// Null until `object` or an earlier one has been of a class that may be PyTorch's.
const Torch* torch_of(py::handle object) {
  static std::optional<Torch> known;
  if (known) return &*known;
  const std::string_view name = Py_TYPE(object.ptr())->tp_name;
  if (name != "Tensor" && name != "Parameter") return nullptr;
  const py::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!module || !py::hasattr(module, "nn")) return nullptr;
  const auto kept = [](py::object member) { return member.release(); };
  const py::handle tensor = kept(module.attr("Tensor"));
  const py::object native = module.attr("_C");
  const Torch found{
      module.inc_ref(),
      tensor,
      kept(module.attr("nn").attr("Parameter")),
      kept(module.attr("autograd").attr("forward_ad")),
      {kept(native.attr("_len_torch_dispatch_stack")),
       kept(native.attr("_len_torch_function_stack")), kept(native.attr("_is_tracing"))},
      exchange_functions(tensor)};
  return &known.emplace(found);
}

bool is_true(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return PyObject_IsTrue(py::reinterpret_steal<py::object>(result).ptr()) == 1;
}

/// Whether a tensor is just its elements: nothing records it, and it cannot have a tangent.
bool is_eager(const Torch& torch) {
  static const py::handle level = interned("_current_level");
  if (torch.forward_ad.attr(level).cast<int>() >= 0) return false;
  const auto is_set = [](py::handle sign) { return is_true(PyObject_CallNoArgs(sign.ptr())); };
  return std::none_of(torch.signs.begin(), torch.signs.end(), is_set) || !is_recording();
}

py::handle torch_dtype(const Torch& torch, DataType dtype) {
  static std::array<std::array<py::handle, DataType::kMostBytes + 1>, DataType::kCodes> known;
  py::handle& found = known.at(static_cast<size_t>(dtype.code)).at(dtype.bytes());
  if (!found) found = py::object(torch.module.attr(dtype.name().c_str())).release();
  return found;
}

/// Bytes that are equal for tensors of equal devices, types, shapes and needs of a gradient. None
/// unless all are compact, and `TensorReader` describes them.
py::object signature(const py::tuple& tensors) {
  TensorReader reader;
  std::vector<int64_t> fields;
  fields.reserve(8 * tensors.size());
  for (const py::handle object : tensors) {
    const std::optional<DLTensor> tensor = reader.describe(object);
    if (!tensor || !runtime::is_plain(*tensor)) return py::none();
    fields.insert(fields.end(), {tensor->device.device_type, tensor->device.device_id,
                                 tensor->dtype.code, tensor->dtype.bits, tensor->ndim});
    fields.insert(fields.end(), tensor->shape, tensor->shape + tensor->ndim);
    fields.push_back(requires_gradient(object) ? 1 : 0);
  }
  return py::bytes(reinterpret_cast<const char*>(fields.data()), fields.size() * sizeof(int64_t));
}

const Registration registration(Layer::kRuntime,
                                [](py::module_& core) { core.def("tensor_signature", signature); });

}  // namespace

bool is_plain_tensor(py::handle object) {
  const Torch* torch = torch_of(object);
  const py::handle type = py::type::handle_of(object);
  return torch != nullptr && (type.is(torch->tensor) || type.is(torch->parameter));
}

bool is_recording() {
  const py::handle detect =
      PyDict_GetItemString(PyImport_GetModuleDict(), "tulle._dispatch.detect");
  return detect && detect.attr("is_recording")().cast<bool>();
}

bool requires_gradient(py::handle object) {
  static const py::handle name = interned("requires_grad");
  return py::getattr(object, name, py::none()).ptr() == Py_True;
}

std::optional<DLTensor> TensorReader::describe(py::handle object) {
  static const py::handle is_negated = interned("is_neg");
  if (!is_plain_tensor(object)) return {};
  const Torch& torch = *torch_of(object);
  if (torch.functions == nullptr || torch.functions->describe == nullptr) return {};
  if (!is_eager_) is_eager_ = is_eager(torch);
  if (!*is_eager_ || is_true(PyObject_CallMethodNoArgs(object.ptr(), is_negated.ptr()))) return {};
  DLTensor tensor;
  if (torch.functions->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();  // Whoever asks next says why more clearly.
    return {};
  }
  const std::optional<DataType> dtype = runtime::from_dl_type(tensor.dtype);
  const DLDeviceType device = tensor.device.device_type;
  if (!dtype || tensor.data == nullptr || (device != kDLCPU && device != kDLCUDA)) return {};
  if (dtype->is_complex()) return {};  // It may be a conjugated view, or want a gradient.
  tensor.dtype = runtime::to_dl_type(*dtype);
  return tensor;
}

py::object new_tensor(py::handle model, const runtime::Shape& shape, DataType dtype) {
  static const py::handle method = interned("new_empty");
  static const py::handle dtype_name = interned("dtype");
  static const py::handle keywords = py::make_tuple(dtype_name).release();
  // PyTorch reads separate lengths sooner than a tuple, and each keyword takes time too.
  const py::tuple lengths(shape.size());
  std::vector<PyObject*> arguments{model.ptr()};
  arguments.reserve(shape.size() + 3);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    lengths[axis] = shape[axis];
    arguments.push_back(PyTuple_GET_ITEM(lengths.ptr(), axis));
  }
  if (shape.empty()) arguments.push_back(lengths.ptr());
  const size_t count = arguments.size();
  const py::handle wanted = torch_dtype(*torch_of(model), dtype);
  arguments.push_back(wanted.ptr());
  PyObject* tensor =
      PyObject_VectorcallMethod(method.ptr(), arguments.data(), count,
                                wanted.is(model.attr(dtype_name)) ? nullptr : keywords.ptr());
  if (tensor == nullptr) throw py::error_already_set();
  auto result = py::reinterpret_steal<py::object>(tensor);
  int64_t bytes = dtype.bytes();
  for (const int64_t length : shape) bytes *= length;
  // NumPy asks for huge pages itself, and PyTorch does not.
  if (bytes >= runtime::kLeastForHugePages) {
    const std::optional<DLTensor> made = TensorReader().describe(result);
    if (made && runtime::device_of(*made).is_cpu()) runtime::prefer_huge_pages(made->data, bytes);
  }
  return result;
}

}  // namespace tulle::python
