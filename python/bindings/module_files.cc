#include "module_files.h"

#include <memory>

#include "convert.h"
#include "gil.h"
#include "tulle/driver/export.h"
#include "tulle/driver/file_replacement.h"

namespace tulle::python {
namespace {

/// The bytes that the system knows a str, bytes or os.PathLike by.
std::string to_path(py::handle object, const std::string& what) {
  if (!py::isinstance<py::str>(object) && !py::isinstance<py::bytes>(object) &&
      !py::hasattr(object, "__fspath__")) {
    throw TypeError(what, " must be a string or a path, but is of type ", type_name(object));
  }
  try {
    return py::module_::import("os").attr("fsencode")(object).cast<std::string>();
  } catch (const py::error_already_set& error) {
    rethrow_as_value_error(error, what + " is not a valid path");
  }
}

py::object from_path(const std::string& path) {
  return py::module_::import("os").attr("fsdecode")(py::bytes(path));
}

std::vector<std::string> to_words(py::handle list, const std::string& what) {
  if (!py::isinstance<py::list>(list) && !py::isinstance<py::tuple>(list)) {
    throw TypeError(what, " must be a list of strings, but is of type ", type_name(list));
  }
  std::vector<std::string> words;
  for (const py::handle word : list) words.push_back(to_path(word, what + ": each item"));
  return words;
}

LinkOptions to_link_options(py::handle compiler, py::handle options, const std::string& caller) {
  LinkOptions link;
  if (!compiler.is_none()) link.compiler = to_path(compiler, caller + ": cc");
  if (!options.is_none()) link.options = to_words(options, caller + ": options");
  return link;
}

runtime::Module load_module(py::handle given) {
  const std::string path = to_path(given, "load: path");
  const ReleasedGil released;
  return runtime::Module::load(path);
}

void link_objects(py::handle output, py::handle objects, py::handle options, py::handle compiler) {
  const std::string path = to_path(output, "create_shared: output");
  const std::vector<std::string> inputs = to_words(objects, "create_shared: objects");
  const LinkOptions link = to_link_options(compiler, options, "create_shared");
  const ReleasedGil released;
  create_shared(path, inputs, link);
}

const Registration registration(Layer::kDriver, [](py::module_& core) {
  core.def("load_module", load_module);
  core.def("create_shared", link_objects);
  py::class_<FileReplacement>(core, "FileReplacement")
      .def(py::init(
          [](py::handle path) { return std::make_unique<FileReplacement>(to_path(path, "path")); }))
      .def_property_readonly("descriptor", &FileReplacement::descriptor)
      .def("commit", &FileReplacement::commit, py::call_guard<ReleasedGil>())
      .def("discard", &FileReplacement::discard);
});

}  // namespace

void export_module(const runtime::Module& module, py::handle file_name, py::handle fcompile,
                   const py::kwargs& keywords) {
  const std::string path = to_path(file_name, "export_library: file_name");
  if (!fcompile.is_none()) {
    if (PyCallable_Check(fcompile.ptr()) == 0) {
      throw TypeError("export_library: fcompile must be a function, but is of type ",
                      type_name(fcompile), ". To name a compiler, use cc=");
    }
    return export_library(module, path,
                          [&](const std::string& output, const std::vector<std::string>& inputs) {
                            py::list files;
                            for (const std::string& input : inputs) files.append(from_path(input));
                            fcompile(from_path(output), files, **keywords);
                          });
  }
  for (const auto& keyword : keywords) {
    const std::string name = to_string(keyword.first, "export_library: a keyword");
    if (name == "cc" || name == "options") continue;
    throw TypeError("export_library: has no keyword '", name,
                    "' without fcompile (valid: cc, options)");
  }
  const py::object get = keywords.attr("get");
  const LinkOptions link = to_link_options(get("cc"), get("options"), "export_library");
  const ReleasedGil released;
  export_library(module, path, link);
}

void save_module(const runtime::Module& module, py::handle file_name, py::handle format) {
  const std::string path = to_path(file_name, "save: file_name");
  const std::string kind = to_string(format, "save: fmt");
  const ReleasedGil released;
  save(module, path, kind);
}

}  // namespace tulle::python
