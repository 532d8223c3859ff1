// The LLVM back end, as the driver sees it.
#pragma once

#include <functional>
#include <vector>

#include "ir/kernel.h"
#include "runtime/program.h"
#include "tulle/base/target.h"

namespace tulle::codegen {

/// A program that lacks only its functions. Its kernels are in the order given, and its source
/// formats are "ll" (the default) and "asm". Any number of threads may compile at once.
runtime::Program compile_with_llvm(std::vector<ir::Kernel> kernels, const Target& target);

/// Links `program.cpu`, if this machine can run it, and gives the program its source text. That
/// is made on request, from the kernels that `get_kernels` gives.
void link_with_llvm(runtime::Program& program, const Target& target,
                    std::function<std::vector<ir::Kernel>()> get_kernels);

}  // namespace tulle::codegen
