// Turns a module's file into a Module. Nothing is mapped before every check has passed.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

#include "runtime/arrays/device_api.h"
#include "runtime/module/description.h"
#include "runtime/module/file.h"
#include "runtime/module/module_file.h"
#include "tulle/base/process.h"
#include "tulle/runtime/gpu.h"

namespace tulle::runtime {
namespace {

void check_gpu(const CudaCode& code) {
  if (gpu_count() == 0) throw ValueError("the module needs an NVIDIA GPU: ", why_no_gpu());
  for (int id = 0; id < gpu_count(); ++id) {
    if (gpu_properties(Device::cuda(id)).arch >= code.arch) return;
  }
  const GpuProperties& gpu = gpu_properties(Device::cuda());
  throw ValueError("the module was built for sm_", code.arch, ", but this machine's GPU (",
                   gpu.name, ") is sm_", gpu.arch, ". Build it with -arch=sm_", gpu.arch);
}

/// A path to `file` that no other loaded library has had.
std::string unique_path(const File& file) {
  // A debugger opens the path too, and "self" would then be the debugger.
  std::array<char, 32> process{};
  struct stat status{};
  if (readlink("/proc/self", process.data(), process.size() - 1) < 0 ||
      fstat(file.descriptor(), &status) != 0) {
    fail_to("map the code through /proc/self");
  }
  // dlopen answers a path that it knows with the old library, and descriptors are reused. So the
  // path spells the inode's number in steps that lead nowhere.
  std::string path = concat("/proc/", process.data(), "/fd/");
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
  return path + std::to_string(file.descriptor());
}

/// Maps a private copy, which nothing that happens to the module's file can reach.
void link_kernels(std::string_view library, Program& program) {
  const std::string action = "copy the code into memory";
  const File copy(memfd_create("tulle-module", MFD_CLOEXEC), action);
  copy.write(library);
  const ProcessGuard guard;  // A child would inherit the loader's lock.
  void* const handle = dlopen(unique_path(copy).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw OSError("cannot map the code: ", dlerror());
  program.code = std::shared_ptr<void>(handle, [](void* loaded) {
    const ProcessGuard closing;
    dlclose(loaded);
  });
  for (const std::string& symbol : program.cpu.symbols) {
    void* const kernel = dlsym(handle, symbol.c_str());
    if (kernel == nullptr) throw ValueError("the module was linked without its kernel ", symbol);
    program.kernels.push_back(reinterpret_cast<CpuKernel>(kernel));
  }
}

Module load_file(const std::string& path) {
  const ModuleFile file = read_module_file(path);
  Program program = read_description(file.description, file.owner);
  if (program.cuda) {
    check_gpu(*program.cuda);
  } else {
    if (const std::string reason = why_cannot_run(program); !reason.empty()) {
      throw ValueError(reason);
    }
    link_kernels(file.library, program);
  }
  return make_module(std::move(program));
}

}  // namespace

Module Module::load(const std::string& path) {
  check_no_nul(path, "the module's path");
  try {
    return load_file(path);
  } catch (const OSError& error) {
    throw OSError("cannot load '", path, "': ", error.what());
  } catch (const ValueError& error) {
    throw ValueError("cannot load '", path, "': ", error.what());
  }
}

}  // namespace tulle::runtime
