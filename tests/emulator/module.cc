#include "module.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <sstream>

#include "accesses.h"
#include "cache.h"
#include "device.h"
#include "support.h"

namespace tulle::emulator {
namespace {

namespace fs = std::filesystem;

constexpr char kPrelude[] =
#include "device_prelude.inc"
    ;

// Without optimisation a module compiles fastest, and keeps each access and barrier of its source.
constexpr char kFlags[] =
    "-std=c++17 -O0 -w -pipe -fPIC -shared -nostdlib -fno-exceptions -fno-rtti "
    "-fno-asynchronous-unwind-tables -fno-stack-protector -fno-gnu-unique -fno-strict-aliasing "
    "-fwrapv -ffp-contract=off -Wl,-Bsymbolic -fsanitize=kernel-address,bounds "
    "--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 "
    "--param=asan-globals=0 -fno-sanitize-address-use-after-scope";

struct Ptx {
  int arch = 0;
  /// The major version of the CUDA that made it.
  int release = 0;
  std::vector<Kernel> kernels;
};

Ptx parse(const std::string& ptx) {
  Ptx result;
  std::istringstream words(ptx);
  bool in_signature = false;
  for (std::string word; words >> word;) {
    if (word == ".version" && words >> word) {
      result.release = std::stoi(word) + 4;  // PTX 9 came with CUDA 13.
    } else if (word == ".target" && words >> word) {
      result.arch = std::stoi(word.substr(std::strlen("sm_")));
    } else if (word == ".entry" && words >> word) {
      result.kernels.push_back({word.substr(0, word.find('('))});
      in_signature = true;
    } else if (word == "{") {
      in_signature = false;
    } else if (in_signature && word == ".maxntid") {
      words >> result.kernels.back().max_threads;
    } else if (in_signature && word == ".param" && words >> word) {
      require(word.substr(2) == "64", CUDA_ERROR_NOT_SUPPORTED, result.kernels.back().name,
              " has a parameter of type ", word, ", and only those of eight bytes are emulated");
      ++result.kernels.back().parameter_count;
    }
  }
  return result;
}

std::string entry_name(const Kernel& kernel) { return "emulator_enter_" + kernel.name; }

/// Functions that all have the type Entry, and the ends of the library's image.
std::string epilogue(const std::vector<Kernel>& kernels) {
  std::string code =
      "\nextern \"C\" {\n"
      "extern __attribute__((visibility(\"hidden\"))) char __ehdr_start[], _end[];\n"
      "char* emulator_image[] = {__ehdr_start, _end};\n";
  for (const Kernel& kernel : kernels) {
    code += text("__attribute__((no_sanitize_address)) void ", entry_name(kernel),
                 "(const emulator::Bits* p) { ", kernel.name, "(");
    for (int p = 0; p < kernel.parameter_count; ++p) code += text(p ? ", " : "", "p[", p, "]");
    code += "); }\n";
  }
  return code + "}\n";
}

bool succeeds(std::vector<std::string> command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  if (posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ) != 0) return false;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

void compile(const fs::path& source, const fs::path& library) {
  // A module finds the built-ins by linking against this very library.
  Dl_info self;
  dladdr(kPrelude, &self);
  const fs::path draft = draft_path(library);
  std::vector<std::string> command = {HOST_COMPILER, "-o", draft, source, self.dli_fname};
  std::istringstream flags(kFlags);
  for (std::string flag; flags >> flag;) command.push_back(flag);
  require(succeeds(command), CUDA_ERROR_INVALID_SOURCE, HOST_COMPILER " cannot compile ", source);
  fs::rename(draft, library);
}

}  // namespace

Module::Module(const void* image, int device) : device_(device) {
  const std::optional<Compilation> origin = find_origin(image);
  require(origin.has_value(), CUDA_ERROR_INVALID_IMAGE,
          "this image does not come from the stand-in for NVRTC");
  Ptx ptx = parse(origin->ptx);
  require(ptx.release <= driver_version() / 1000,
          is_cubin(image) ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  if (is_cubin(image)) {
    require(ptx.arch / 10 == kArch / 10 && ptx.arch <= kArch, CUDA_ERROR_NO_BINARY_FOR_GPU);
  } else {
    require(ptx.arch <= kArch, CUDA_ERROR_INVALID_PTX);
  }
  kernels_ = std::move(ptx.kernels);

  const std::string source = origin->source + epilogue(kernels_);
  const std::string code = text(kPrelude, source);
  const fs::path library = cache_path(HOST_COMPILER + (kFlags + code), ".so");
  source_path_ = fs::path(library).replace_extension(".cc");
  first_turn_ = std::hash<std::string>()(origin->source) >> 1;
  if (!fs::exists(library)) {
    write_file(source_path_, code);
    compile(source_path_, library);
  }

  library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (!library_) throw Refusal<CUresult>{CUDA_ERROR_INVALID_IMAGE, dlerror()};
  const auto* ends = static_cast<const uint64_t*>(dlsym(library_, "emulator_image"));
  constants_ = {ends[0], ends[1] - ends[0]};
  for (Kernel& kernel : kernels_) {
    kernel.entry = reinterpret_cast<Entry>(dlsym(library_, entry_name(kernel).c_str()));
    kernel.module = this;
  }
}

Module::~Module() { dlclose(library_); }

void Module::run(Kernel& kernel, const Grid& grid) const {
  try {
    run_checked(grid, constants_, Order(first_turn_ + kernel.launches++));
  } catch (Refusal<CUresult>& refusal) {
    refusal.reason = text("in kernel ", kernel.name, ", ", refusal.reason, " (", source_path_, ")");
    throw;
  }
}

}  // namespace tulle::emulator
