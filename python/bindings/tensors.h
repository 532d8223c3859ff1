// PyTorch's tensors, read through DLPack's C functions. Its Python protocol takes longer than a
// small kernel.
#pragma once

#include <optional>

#include "bindings.h"
#include "tulle/runtime/ndarray.h"

namespace tulle::python {

/// Whether it is of the very class `torch.Tensor` or `nn.Parameter`. A subclass may override
/// anything.
bool is_plain_tensor(py::handle object);

/// Whether one of PyTorch's tracers is at work on this thread.
bool is_recording();

bool requires_gradient(py::handle object);

/// Describes the tensors of one call.
class TensorReader {
 public:
  /// Absent unless it is a plain tensor on the CPU or a GPU, whose elements kernels can read as
  /// they are and nothing in PyTorch would have to know. It may require a gradient. The result
  /// points into the tensor, so it lasts only until Python code runs.
  std::optional<DLTensor> describe(py::handle object);

 private:
  std::optional<bool> is_eager_;
};

/// A new, uninitialised tensor on the device of `model`, which is a plain tensor.
py::object new_tensor(py::handle model, const runtime::Shape& shape, DataType dtype);

}  // namespace tulle::python
