// Kernels as bytes to hash. The printer will not do, because it leaves out types and digits.
#pragma once

#include <string>
#include <vector>

#include "ir/kernel.h"

namespace tulle::driver {

/// Holds every field of every node, so kernels that differ in anything give different bytes.
/// Variables and buffers are numbered as they occur, so the bytes are the same in every process.
std::string spell_kernels(const std::vector<ir::Kernel>& kernels);

/// The same without names and slots, so that kernels with equal bytes can stand for each other.
std::string spell_form(const ir::Kernel& kernel);

}  // namespace tulle::driver
