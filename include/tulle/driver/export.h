// Writes compiled modules to files. Each is written through a FileReplacement.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tulle/runtime/module.h"

namespace tulle {

/// How to run the C compiler that links. No shell sees any of it.
struct LinkOptions {
  /// A name or a path. Empty means $CC, or else the system's compiler for the target.
  std::string compiler;
  /// Further arguments, one word each.
  std::vector<std::string> options;
};

/// Makes the shared object `output` from `inputs`, which are object files and C sources.
using Linker =
    std::function<void(const std::string& output, const std::vector<std::string>& inputs)>;

/// Links for this machine. Throws OSError if there is no compiler or it fails.
void create_shared(const std::string& output, const std::vector<std::string>& inputs,
                   const LinkOptions& options = {});

/// Writes the shared object that Module::load reads. The same module and linker give the same
/// bytes. Throws OSError if linking or writing fails.
void export_library(const runtime::Module& module, const std::string& path,
                    const LinkOptions& options = {});
void export_library(const runtime::Module& module, const std::string& path, const Linker& linker);

/// Writes the kernels alone: "o", "s" or "ll" for llvm, and "cu", "ptx" or "cubin" for cuda. An
/// empty `format` means the extension of `path`.
void save(const runtime::Module& module, const std::string& path, const std::string& format = "");

}  // namespace tulle
