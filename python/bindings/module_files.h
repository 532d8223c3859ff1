// The methods of Module that write files.
#pragma once

#include "bindings.h"
#include "tulle/runtime/module.h"

namespace tulle::python {

void export_module(const runtime::Module& module, py::handle file_name, py::handle fcompile,
                   const py::kwargs& keywords);
void save_module(const runtime::Module& module, py::handle file_name, py::handle format);

}  // namespace tulle::python
