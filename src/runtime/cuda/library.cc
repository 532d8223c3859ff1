#include "runtime/cuda/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <vector>

#include "tulle/base/error.h"
#include "tulle/base/process.h"
#include "tulle/runtime/gpu.h"

namespace tulle::runtime {
namespace cuda {
namespace {

namespace fs = std::filesystem;

struct Wanted {
  const char* title;
  std::vector<const char*> sonames;
  /// How the names of the files that it loads by soname begin. They lie beside it, where the
  /// dynamic linker may not look.
  const char* companion;
  const char* advice;
};

/// A driver cannot load the code of a later major version, so its own version goes first.
std::vector<const char*> by_driver(const char* of_cuda_13, const char* of_cuda_12) {
  constexpr int kCuda13 = 13000;
  // This call does not start the driver.
  void* const get = Library::get(Library::Kind::kDriver).find("cuDriverGetVersion");
  int version = kCuda13;
  if (get != nullptr && reinterpret_cast<int (*)(int*)>(get)(&version) == 0 && version < kCuda13)
    return {of_cuda_12, of_cuda_13};
  return {of_cuda_13, of_cuda_12};
}

Wanted wanted(Library::Kind kind) {
  switch (kind) {
    case Library::Kind::kDriver:
      return {"the NVIDIA driver",
              {"libcuda.so.1"},
              nullptr,
              "Install it on a machine with an NVIDIA GPU; a container also needs --gpus all."};
    case Library::Kind::kNvrtc:
      return {"NVRTC", by_driver("libnvrtc.so.13", "libnvrtc.so.12"), "libnvrtc-builtins.so.",
              "Set CUDA_HOME to a CUDA toolkit, or add it with: pip install nvidia-cuda-nvrtc"};
    case Library::Kind::kCublas:
      return {"cuBLAS", by_driver("libcublas.so.13", "libcublas.so.12"), "libcublasLt.so.",
              "Set CUDA_HOME to a CUDA toolkit, or add it with: pip install nvidia-cublas"};
    default:
      return {"cuSPARSE",
              {"libcusparse.so.12"},
              "libnvJitLink.so.",
              "Set CUDA_HOME to a CUDA toolkit, or add it with: pip install nvidia-cusparse"};
  }
}

std::mutex wheel_mutex;

/// Requires the lock.
std::vector<fs::path>& wheel_folders() {
  static auto* const folders = new std::vector<fs::path>;
  return *folders;
}

std::vector<fs::path> search_folders() {
  std::vector<fs::path> folders;
  const char* const toolkits[] = {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                  "/usr/local/cuda"};
  for (const char* toolkit : toolkits) {
    if (toolkit == nullptr || *toolkit == '\0') continue;
    for (const char* name : {"lib64", "lib"}) folders.push_back(fs::path(toolkit) / name);
  }
  const std::lock_guard lock(wheel_mutex);
  for (const fs::path& site : wheel_folders()) {
    // CUDA 13's wheels share a folder, and CUDA 12's have one each.
    for (const char* name : {"cu13", "cuda_nvrtc", "cusparse", "cublas"}) {
      folders.push_back(site / "nvidia" / name / "lib");
    }
  }
  return folders;
}

void* open(const fs::path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

void open_companions(const fs::path& folder, const char* prefix) {
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    if (file->path().filename().string().rfind(prefix, 0) == 0) open(file->path());
  }
}

/// A file that is there but does not load leaves its reason in `failure`.
void* search(const Wanted& library, std::string& failure) {
  for (const std::string soname : library.sonames) {
    if (void* handle = open(soname)) return handle;
    const std::string reason = dlerror();
    if (reason.rfind(soname + ": cannot open", 0) != 0) failure = reason;
    // The driver belongs to the kernel module, so a toolkit's copy would be the wrong one.
    if (library.companion == nullptr) continue;
    for (const fs::path& folder : search_folders()) {
      std::error_code error;
      if (!fs::exists(folder / soname, error)) continue;
      open_companions(folder, library.companion);
      if (void* handle = open(folder / soname)) return handle;
      failure = dlerror();
    }
  }
  return nullptr;
}

}  // namespace

Library::Library(Kind kind) {
  const Wanted library = wanted(kind);
  std::string failure;
  handle_ = search(library, failure);
  if (handle_ == nullptr) {
    problem_ = concat(library.title, " (", library.sonames.front(), ") ",
                      failure.empty() ? "was not found" : "cannot be loaded: " + failure, ". ",
                      library.advice);
    return;
  }
  link_map* map = nullptr;
  path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : library.sonames.front();
}

const Library& Library::get(Kind kind) {
  if (kind == Kind::kDriver) return made_once([] { return Library(Kind::kDriver); });
  if (kind == Kind::kNvrtc) return made_once([] { return Library(Kind::kNvrtc); });
  if (kind == Kind::kCublas) return made_once([] { return Library(Kind::kCublas); });
  return made_once([] { return Library(Kind::kCusparse); });
}

void* Library::find(const char* symbol) const { return found() ? dlsym(handle_, symbol) : nullptr; }

void* Library::require(const char* symbol) const {
  if (!found()) throw OSError(problem_);
  if (void* address = find(symbol)) return address;
  throw OSError(path_, " has no function ", symbol, ". Tulle needs CUDA 12 or later.");
}

}  // namespace cuda

void add_wheel_folder(const std::string& folder) {
  const std::lock_guard lock(cuda::wheel_mutex);
  cuda::wheel_folders().emplace_back(folder);
}

}  // namespace tulle::runtime
