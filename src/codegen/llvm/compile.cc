#include "codegen/llvm/compile.h"

#include "codegen/llvm/jit.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/translate.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"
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

  runtime::Program program;
  program.target = target.text;
  {
    const ProcessGuard guard;
    program.cpu = {target.triple, required_features(target), symbols,
                   translate(kernels, target, Output::kObject)};
  }
  link_with_llvm(program, target, [kernels = std::move(kernels)] { return kernels; });
  runtime::count(runtime::Counter::kKernelsCompiled, static_cast<int64_t>(symbols.size()));
  return program;
}

void link_with_llvm(runtime::Program& program, const Target& target,
                    std::function<std::vector<ir::Kernel>()> get_kernels) {
  {
    const ProcessGuard guard;
    program.cannot_run = runtime::why_cannot_run(program);
    program.kernels.resize(program.cpu.symbols.size());
    if (!program.kernels.empty() && program.cannot_run.empty()) {
      LoadedCode code = load_object(program.cpu.object, program.cpu.symbols);
      program.kernels = std::move(code.kernels);
      program.code = std::move(code.owner);
    }
  }
  // Few callers ask for the text, so those who do pay for a second translation.
  program.source = [get_kernels = std::move(get_kernels), symbols = program.cpu.symbols,
                    target](const std::string& format) {
    const Output output = parse_format(format);
    std::vector<ir::Kernel> kernels = get_kernels();
    for (size_t i = 0; i < kernels.size(); ++i) kernels[i].name = symbols.at(i);
    const ProcessGuard guard;
    return translate(kernels, target, output);
  };
}

}  // namespace tulle::codegen
