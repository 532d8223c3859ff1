// The CUDA back end, as the driver sees it.
#pragma once

#include <string>
#include <vector>

#include "ir/kernel.h"
#include "runtime/program.h"
#include "tulle/base/target.h"

namespace tulle::codegen {

/// A program that lacks only its functions. Its kernels are in the order given, and its source
/// formats are "cu" (the default) and "ptx". It needs no GPU, and without kernels no NVRTC. Any
/// number of threads may compile at once.
runtime::Program compile_for_cuda(const std::vector<ir::Kernel>& kernels, const Target& target);

/// Gives the program its source formats. `source` is the CUDA C that `code` was compiled from.
void set_cuda_source(runtime::Program& program, const runtime::CudaCode& code, std::string source);

}  // namespace tulle::codegen
