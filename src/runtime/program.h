// What the compiler hands to the runtime.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/constant.h"
#include "runtime/cpu_kernel.h"
#include "runtime/cuda_kernel.h"
#include "runtime/plan.h"
#include "tulle/runtime/module.h"

namespace tulle::runtime {

namespace cuda {
class LoadedCode;
}

/// The CPU code of one module, before it is linked.
struct CpuCode {
  std::string triple;
  /// The extensions of the instruction set that the code may use, by LLVM's names.
  std::vector<std::string> features;
  /// Indexed by plan::Launch::kernel.
  std::vector<std::string> symbols;
  /// A relocatable ELF object that defines `symbols`, and calls the C library alone.
  std::string object;
};

struct Program {
  std::string target;
  /// The first is the entry function.
  std::vector<plan::Function> functions;
  /// For each function, the arrays that are bound to its last parameters.
  std::vector<Constants> constants;
  /// Empty for the cuda target.
  CpuCode cpu;
  /// `cpu` once it is linked. Indexed by plan::Launch::kernel.
  std::vector<CpuKernel> kernels;
  /// Keeps the machine code of `kernels` alive.
  std::shared_ptr<void> code;
  /// Set for the cuda target, whose arrays are all on one GPU.
  std::optional<CudaCode> cuda;
  /// If not empty, why this machine cannot run the code; a call then throws it as a ValueError.
  std::string cannot_run;
  /// Gives the text of the code in a format ("" for the default), or throws ValueError.
  std::function<std::string(const std::string& format)> source;
  /// `cuda` on the devices that have run it. make_module sets this.
  std::shared_ptr<cuda::LoadedCode> loaded_cuda;

  /// `function` is an element of `functions`, in a program that make_module has seen.
  const Constants& constants_of(const plan::Function& function) const {
    return constants[&function - functions.data()];
  }
};

// The compiler's library calls these three, so they are exported. They are not public.

[[gnu::visibility("default")]] Module make_module(Program program);
[[gnu::visibility("default")]] const Program& program_of(const Module& module);

/// Why this machine cannot run the program's CPU code; empty if it can.
[[gnu::visibility("default")]] std::string why_cannot_run(const Program& program);

}  // namespace tulle::runtime
