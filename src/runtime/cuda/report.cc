// Which of NVIDIA's libraries can be used, and their versions.
#if TULLE_USE_CUDA

#include <cusparse.h>
#include <nvrtc.h>

#include "runtime/arrays/device_api.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/library.h"
#include "tulle/base/error.h"
#include "tulle/runtime/gpu.h"

namespace tulle::runtime {
namespace {

using cuda::Library;

std::string driver_version(const Library& /*library*/) {
  if (gpu_count() == 0) throw OSError(why_no_gpu());
  int version = 0;
  cuda::check(cuda::driver().cuDriverGetVersion(&version), "get the driver's version");
  return concat(version / 1000, ".", version % 1000 / 10);
}

std::string nvrtc_version(const Library& library) {
  decltype(&nvrtcVersion) get = nullptr;
  library.bind(get, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  if (get(&major, &minor) != NVRTC_SUCCESS) throw OSError(library.path(), " gives no version");
  return concat(major, ".", minor);
}

std::string cusparse_version(const Library& library) {
  decltype(&cusparseGetProperty) get = nullptr;
  library.bind(get, "cusparseGetProperty");
  std::string version;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int number = 0;
    if (get(part, &number) != CUSPARSE_STATUS_SUCCESS) {
      throw OSError(library.path(), " gives no version");
    }
    version += concat(version.empty() ? "" : ".", number);
  }
  return version;
}

CudaComponent inspect(Library::Kind kind, std::string (*version)(const Library&)) {
  const Library& library = Library::get(kind);
  try {
    return {library.path(), version(library), ""};
  } catch (const Error& error) {
    return {library.path(), "", error.what()};
  }
}

}  // namespace

CudaReport inspect_cuda() {
  return {inspect(Library::Kind::kDriver, driver_version),
          inspect(Library::Kind::kNvrtc, nvrtc_version),
          inspect(Library::Kind::kCusparse, cusparse_version)};
}

}  // namespace tulle::runtime

#endif
