// A Program as bytes: all of it but its source text and the addresses of its kernels. The layout
// is in docs/internals/module-format.md.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/program.h"

namespace tulle::runtime {

/// Goes up with any change to the description, or to a calling convention (cpu_kernel.h,
/// cuda_kernel.h, the arguments of the built-in extern functions).
constexpr uint32_t kFormatVersion = 1;

// The kernel cache calls these two, so they are exported. They are not public.

/// Appends to `bytes`, whose size is a multiple of kConstantAlignment. `program` is a module's.
[[gnu::visibility("default")]] void write_description(const Program& program, std::string& bytes);

/// The caller links `cpu` into `kernels`, by the dynamic loader or the JIT, and then calls
/// make_module. Constants point into `bytes`, which start at a multiple of kConstantAlignment and
/// which `owner` keeps alive. Throws ValueError for bytes that are no description.
[[gnu::visibility("default")]] Program read_description(std::string_view bytes,
                                                        const std::shared_ptr<void>& owner);

}  // namespace tulle::runtime
