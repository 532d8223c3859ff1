// The file of an exported module: a shared object with a header in an ELF note, and then the
// description. The layout is in docs/internals/module-format.md.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/program.h"

namespace tulle::runtime {

/// C source for the blank header. It is linked with the kernels, and pack_module fills it.
constexpr std::string_view kHeaderSource = R"(__asm__(
    ".pushsection .note.tulle, \"a\", %note\n"
    ".balign 4\n"
    ".long 6, 32, 0x454c5554\n"
    ".asciz \"Tulle\"\n"
    ".zero 2 + 32\n"
    ".popsection\n");
)";

/// The bytes of the file, from the shared object that holds kHeaderSource and `program.cpu`.
/// Throws OSError if `library` is no such object.
[[gnu::visibility("default")]] std::string pack_module(std::string library, const Program& program);

/// Points into memory that `owner` keeps alive.
struct ModuleFile {
  std::string_view library;
  std::string_view description;
  std::shared_ptr<void> owner;
};

/// Reads the file into memory, and checks its version, size and checksum. Errors do not name it.
ModuleFile read_module_file(const std::string& path);

}  // namespace tulle::runtime
