#include "tulle/driver/export.h"

#include <filesystem>

#include "driver/files.h"
#include "driver/link.h"
#include "runtime/module/module_file.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

std::string code_in(const runtime::Module& module, const std::string& format) {
  const runtime::Program& program = program_of(module);
  if (program.cuda) {
    if (format == "cubin") return program.cuda->cubin;
    if (format == "cu" || format == "ptx") return module.get_source(format);
  } else {
    if (format == "o" || format == "obj") return program.cpu.object;
    if (format == "s" || format == "asm" || format == "ll") return module.get_source(format);
  }
  throw ValueError("save: a module for '", program.target, "' has no format '", format,
                   "' (valid: ", program.cuda ? "cu, ptx, cubin" : "o, s, ll",
                   "). For a file that can be loaded, use export_library");
}

}  // namespace

void create_shared(const std::string& output, const std::vector<std::string>& inputs,
                   const LinkOptions& options) {
  const driver::TemporaryFolder folder;
  const std::string library = folder.path_of("module.so");
  driver::link_shared(library, inputs, "", options);
  driver::replace_file(output, driver::read_file(library), 0777);
}

void export_library(const runtime::Module& module, const std::string& path,
                    const LinkOptions& options) {
  LinkOptions all = options;
  all.options.insert(all.options.end(), {"-Wl,--as-needed", "-lm"});
  export_library(module, path,
                 [&](const std::string& output, const std::vector<std::string>& inputs) {
                   driver::link_shared(output, inputs, program_of(module).cpu.triple, all);
                 });
}

void export_library(const runtime::Module& module, const std::string& path, const Linker& linker) {
  if (!linker) throw ValueError("export_library: the linker is an empty function");
  const runtime::Program& program = program_of(module);
  // Linkers record the names of their files, so these are the same in every export.
  const driver::TemporaryFolder folder;
  std::vector<std::string> inputs = {folder.add("header.c", runtime::kHeaderSource)};
  if (!program.cuda) inputs.push_back(folder.add("kernels.o", program.cpu.object));
  const std::string library = folder.path_of("module.so");
  linker(library, inputs);
  if (std::error_code ignored; !std::filesystem::is_regular_file(library, ignored)) {
    throw OSError("export_library: the linker did not write its output file");
  }
  driver::replace_file(path, pack_module(driver::read_file(library), program), 0777);
}

void save(const runtime::Module& module, const std::string& path, const std::string& format) {
  const std::string extension = std::filesystem::path(path).extension();
  const bool by_name = format.empty() && !extension.empty();
  driver::replace_file(path, code_in(module, by_name ? extension.substr(1) : format), 0666);
}

}  // namespace tulle
