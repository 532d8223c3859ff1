#include "runtime/cublas/product.h"

#include "tulle/base/error.h"

#if TULLE_USE_CUDA

#include <library_types.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/cuda/library.h"
#include "runtime/cuda/session.h"
#include "tulle/base/process.h"
#include "tulle/runtime/operands.h"

namespace tulle::runtime {
namespace cublas {
namespace {

// cuBLAS's header is not needed for so little of it. Its enumerations are ints.
constexpr int kComputeSingle = 68;
constexpr int kComputeDouble = 70;
constexpr int kDefaultAlgorithm = -1;
/// What NVIDIA recommends for its largest GPUs.
constexpr int64_t kWorkspaceBytes = 32 << 20;

struct Api {
  Api() {
    const cuda::Library& library = cuda::Library::get(cuda::Library::Kind::kCublas);
    library.bind(create, "cublasCreate_v2");
    library.bind(set_stream, "cublasSetStream_v2");
    library.bind(set_workspace, "cublasSetWorkspace_v2");
    library.bind(gemm, "cublasGemmEx");
  }

  int (*create)(void**) = nullptr;
  int (*set_stream)(void*, CUstream) = nullptr;
  int (*set_workspace)(void*, void*, size_t) = nullptr;
  int (*gemm)(void*, int, int, int, int, int, const void*, const void*, cudaDataType, int,
              const void*, cudaDataType, int, const void*, void*, cudaDataType, int, int,
              int) = nullptr;
};

void check(int status, const char* action) {
  if (status != 0) throw Error("cuBLAS cannot ", action, " (status ", status, ")");
}

/// One handle for each device, which a call has to itself while it queues its product.
struct Handles {
  std::mutex mutex;
  std::map<int, void*> by_device;
};

cudaDataType type_of(const DLTensor& tensor) {
  if (tensor.dtype.code == kDLBfloat) return CUDA_R_16BF;
  return tensor.dtype.bits == 16 ? CUDA_R_16F : tensor.dtype.bits == 32 ? CUDA_R_32F : CUDA_R_64F;
}

/// A matrix as cuBLAS sees it, by columns.
struct Factor {
  const DLTensor& tensor;
  bool is_transposed;

  int leading() const { return static_cast<int>(std::max<int64_t>(tensor.shape[1], 1)); }
  int64_t length(int axis) const { return tensor.shape[is_transposed ? 1 - axis : axis]; }
};

/// Topi's calls always pass, but anyone may call a registered function.
void check_arguments(const Factor& a, const Factor& b, const Factor& c, Access access) {
  for (const Factor& each : {a, b, c}) {
    const DLTensor& x = each.tensor;
    const std::optional<DataType> type = from_dl_type(x.dtype);
    if (x.ndim != 2 || !type || !type->is_float() || !is_plain(x) ||
        device_of(x) != device_of(c.tensor) || std::max(x.shape[0], x.shape[1]) > INT32_MAX) {
      throw ValueError(kProductName, ": takes compact floating matrices on one GPU, with fewer ",
                       "than 2^31 rows and columns");
    }
  }
  if (type_of(a.tensor) != type_of(b.tensor) || access == Access::kReadOnly ||
      c.tensor.dtype.bits != std::max<int>(a.tensor.dtype.bits, 32) || a.length(0) != c.length(0) ||
      a.length(1) != b.length(0) || b.length(1) != c.length(1)) {
    throw ValueError(kProductName, ": the result or a factor has the wrong type or shape");
  }
}

}  // namespace

void multiply(const Value* arguments, int count) {
  if (count != 5) throw TypeError(kProductName, ": takes 5 arguments, but got ", count);
  const Factor a{arguments[0].as_tensor(), false};
  const Factor b{arguments[1].as_tensor(), arguments[3].as_int() != 0};
  const Factor c{arguments[2].as_tensor(), arguments[4].as_int() != 0};
  check_arguments(a, b, c, arguments[2].access());
  const cuda::Session session(device_of(c.tensor));
  if (c.length(0) == 0 || c.length(1) == 0) return;

  const Api& api = made_once([] { return Api(); });
  static auto* const handles = new Handles;
  const cuda::Scratch workspace(session, kWorkspaceBytes, "cuBLAS's workspace");
  const std::lock_guard lock(handles->mutex);
  void*& handle = handles->by_device[session.device().id];
  if (handle == nullptr) check(api.create(&handle), "create a handle");
  check(api.set_stream(handle, session.stream()), "use the stream");
  check(api.set_workspace(handle, workspace.data(), kWorkspaceBytes), "use its workspace");

  // By columns, a result that is stored by rows is the product of the transposes, turned round.
  const Factor& left = c.is_transposed ? a : b;
  const Factor& right = c.is_transposed ? b : a;
  const bool is_double = c.tensor.dtype.bits == 64;
  constexpr float kSingleOne = 1;
  constexpr double kDoubleOne = 1;
  constexpr double kZero = 0;
  for (const Factor& each : {a, b, c}) session.uses(address_of(each.tensor));
  check(api.gemm(handle, int{left.is_transposed != c.is_transposed},
                 int{right.is_transposed != c.is_transposed}, static_cast<int>(c.tensor.shape[1]),
                 static_cast<int>(c.tensor.shape[0]), static_cast<int>(a.length(1)),
                 is_double ? static_cast<const void*>(&kDoubleOne) : &kSingleOne,
                 address_of(left.tensor), type_of(left.tensor), left.leading(),
                 address_of(right.tensor), type_of(right.tensor), right.leading(), &kZero,
                 address_of(c.tensor), type_of(c.tensor), c.leading(),
                 is_double ? kComputeDouble : kComputeSingle, kDefaultAlgorithm),
        "multiply");
}

}  // namespace cublas

bool has_cublas() { return cuda::Library::get(cuda::Library::Kind::kCublas).found(); }

}  // namespace tulle::runtime

#else

namespace tulle::runtime::cublas {

void multiply(const Value* /*arguments*/, int /*count*/) {
  throw OSError("this build of Tulle cannot call cuBLAS. Configure it with -DTULLE_USE_CUDA=ON.");
}

}  // namespace tulle::runtime::cublas

#endif
