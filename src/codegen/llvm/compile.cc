#include "codegen/llvm/compile.h"

#include "codegen/llvm/fork_guard.h"
#include "codegen/llvm/jit.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/translate.h"
#include "tulle/base/error.h"
#include "tulle/runtime/stats.h"

namespace tulle::codegen {
namespace {

Output parse_format(const std::string& format) {
  if (format.empty() || format == "ll") return Output::kLlvmIr;
  if (format == "asm" || format == "s") return Output::kAssembly;
  throw ValueError("the llvm target has no source format '", format, "' (valid: ll, asm)");
}

}  // namespace

runtime::Program compile_with_llvm(std::vector<ir::Kernel> kernels, const Target& target) {
  // The prefix keeps a function that a user calls "exp" apart from the C library's.
  std::vector<std::string> symbols;
  for (ir::Kernel& kernel : kernels) {
    kernel.name = concat("tulle", symbols.size(), "_", kernel.name);
    symbols.push_back(kernel.name);
  }

  const ForkGuard guard;
  runtime::Program program;
  program.target = target.text;
  program.cpu = {target.triple, required_features(target), symbols,
                 translate(kernels, target, Output::kObject)};
  program.cannot_run = runtime::why_cannot_run(program);
  program.kernels.resize(kernels.size());
  if (!kernels.empty() && program.cannot_run.empty()) {
    LoadedCode code = load_object(program.cpu.object, program.cpu.symbols);
    program.kernels = std::move(code.kernels);
    program.code = std::move(code.owner);
  }
  runtime::count(runtime::Counter::kKernelsCompiled, static_cast<int64_t>(kernels.size()));

  // Few callers ask for the text, so those who do pay for a second translation.
  program.source = [kernels = std::move(kernels), target](const std::string& format) {
    const ForkGuard source_guard;
    return translate(kernels, target, parse_format(format));
  };
  return program;
}

}  // namespace tulle::codegen
