// Precedes every source of the runtime, and exports the little through which the compiler's library
// reaches into it. That is no part of the public interface.
#pragma once

#include <string>

#pragma GCC visibility push(default)
namespace tulle::runtime {

class Module;
struct Program;

Module make_module(Program program);
const Program& program_of(const Module& module);
std::string why_cannot_run(const Program& program);

namespace cuda {
class Library;
}

}  // namespace tulle::runtime
#pragma GCC visibility pop
