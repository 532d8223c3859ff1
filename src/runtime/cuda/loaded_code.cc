#include "runtime/cuda/loaded_code.h"

#if TULLE_USE_CUDA

#include <memory>

#include "tulle/base/error.h"

namespace tulle::runtime::cuda {
namespace {

/// A kernel that wants more dynamic shared memory must opt in.
constexpr int kDefaultSharedBytes = 48 << 10;

CUmodule load_module(const Gpu& gpu, const CudaCode& code, const std::string& caller) {
  const int arch = gpu.properties().arch;
  const bool cubin_fits = !code.cubin.empty() && arch / 10 == code.arch / 10;
  if (arch < code.arch || (!cubin_fits && code.ptx.empty())) {
    throw ValueError(caller, ": was built for sm_", code.arch, ", but ", gpu.device().name(), " (",
                     gpu.properties().name, ") is sm_", arch, ". Build it with -arch=sm_", arch,
                     ".");
  }
  CUmodule module = nullptr;
  CUresult status = CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (cubin_fits) status = driver().cuModuleLoadData(&module, code.cubin.data());
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_OUT_OF_MEMORY && !code.ptx.empty()) {
    status = driver().cuModuleLoadData(&module, code.ptx.c_str());
  }
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    throw ValueError(caller, ": the driver is older than the NVRTC that built this code. Update ",
                     "the driver, or use an NVRTC of its CUDA version; `tulle doctor` shows both.");
  }
  check(status, "load the code onto the GPU");
  return module;
}

LoadedKernel load_kernel(const Gpu& gpu, CUmodule module, const CudaKernel& kernel) {
  const char* const action = "load a kernel onto the GPU";
  LoadedKernel loaded;
  check(driver().cuModuleGetFunction(&loaded.handle, module, kernel.name.c_str()), action);
  check(driver().cuFuncGetAttribute(&loaded.max_block_threads,
                                    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, loaded.handle),
        action);
  // A kernel that wants too much is refused at its launch, which spares the module's others.
  if (kernel.shared_bytes > kDefaultSharedBytes &&
      kernel.shared_bytes <= gpu.properties().max_shared_bytes) {
    check(driver().cuFuncSetAttribute(
              loaded.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes),
          action);
  }
  return loaded;
}

}  // namespace

struct LoadedCode::OnDevice {
  OnDevice(Gpu& gpu, const CudaCode& code, const std::string& caller)
      : gpu(gpu), module(load_module(gpu, code, caller)) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

  ~OnDevice() {
    clean_up([this] {
      const ContextScope scope(gpu.context());
      gpu.pool().wait_for_device();  // Its kernels may still be queued.
      check(driver().cuModuleUnload(module), "unload code from the GPU");
    });
  }

  Gpu& gpu;
  CUmodule module;
  std::vector<LoadedKernel> kernels;
  std::unique_ptr<OnDevice> next;
};

LoadedCode::~LoadedCode() {
  if (!is_kept_) delete head_.load();
}

const LoadedCode::OnDevice* LoadedCode::find(Device device) const {
  const OnDevice* loaded = head_.load();
  while (loaded != nullptr && loaded->gpu.device() != device) loaded = loaded->next.get();
  return loaded;
}

const std::vector<LoadedKernel>& LoadedCode::kernels(const Session& session, const CudaCode& code,
                                                     const std::string& caller) {
  if (const OnDevice* loaded = find(session.device())) return loaded->kernels;
  const std::lock_guard lock(mutex_);
  if (const OnDevice* loaded = find(session.device())) return loaded->kernels;
  auto loaded = std::make_unique<OnDevice>(session.gpu(), code, caller);
  for (const CudaKernel& kernel : code.kernels) {
    loaded->kernels.push_back(load_kernel(session.gpu(), loaded->module, kernel));
  }
  loaded->next.reset(head_.load());
  head_ = loaded.release();
  return head_.load()->kernels;
}

}  // namespace tulle::runtime::cuda

#endif
