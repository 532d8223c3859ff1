#include "codegen/cuda/nvrtc.h"

#include <dmlc/logging.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/cuda/library.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::codegen::cuda {
namespace {

using runtime::cuda::Library;

template <typename Function>
Function* find(const char* symbol) {
  Function* function = nullptr;
  Library::get(Library::Kind::kNvrtc).bind(function, symbol);
  return function;
}

#define TULLE_NVRTC(name) find<decltype(name)>(#name)

void check(nvrtcResult result, const std::string& log = "") {
  if (result == NVRTC_SUCCESS) return;
  const std::string reason =
      concat("NVRTC (", Library::get(Library::Kind::kNvrtc).path(),
             ") failed: ", TULLE_NVRTC(nvrtcGetErrorString)(result), log.empty() ? "" : "\n", log);
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw MemoryError(reason);
  CHECK(result != NVRTC_ERROR_COMPILATION) << reason;
  throw OSError(reason);
}

int nearest_known_arch(int arch) {
  int count = 0;
  check(TULLE_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check(TULLE_NVRTC(nvrtcGetSupportedArchs)(known.data()));
  std::sort(known.begin(), known.end());
  const auto later = std::upper_bound(known.begin(), known.end(), arch);
  if (later == known.begin()) {
    throw ValueError("cannot compile for sm_", arch, ": this NVRTC (",
                     Library::get(Library::Kind::kNvrtc).path(), ") needs sm_", known.at(0),
                     " or later. Use an older CUDA toolkit");
  }
  return *(later - 1);
}

std::vector<std::string> options_for(int arch) {
  // Products are fused only where the text says so, which keeps every schedule's rounding its own.
  std::vector<std::string> options = {concat("--gpu-architecture=sm_", arch), "--std=c++17",
                                      "--fmad=false", "--device-int128"};
  int major = 0;
  int minor = 0;
  check(TULLE_NVRTC(nvrtcVersion)(&major, &minor));
  // The cache starts the driver, after which a forked child could not use a GPU.
  if (std::pair(major, minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

std::string read(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                 nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(get(program, bytes.data()));
  return bytes;
}

std::string without_terminator(std::string text) {
  if (!text.empty() && text.back() == '\0') text.pop_back();
  return text;
}

}  // namespace

void run_nvrtc(const std::string& source, int arch, runtime::CudaCode& code) {
  const ProcessGuard guard;
  code.arch = nearest_known_arch(arch);
  const std::vector<std::string> options = options_for(code.arch);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, TULLE_NVRTC(nvrtcDestroyProgram));
  check(TULLE_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "tulle.cu", 0, nullptr, nullptr));
  const nvrtcResult result =
      TULLE_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());
  if (result != NVRTC_SUCCESS) {
    check(result, without_terminator(read(program, TULLE_NVRTC(nvrtcGetProgramLogSize),
                                          TULLE_NVRTC(nvrtcGetProgramLog))));
  }
  code.cubin = read(program, TULLE_NVRTC(nvrtcGetCUBINSize), TULLE_NVRTC(nvrtcGetCUBIN));
  code.ptx =
      without_terminator(read(program, TULLE_NVRTC(nvrtcGetPTXSize), TULLE_NVRTC(nvrtcGetPTX)));
}

}  // namespace tulle::codegen::cuda
