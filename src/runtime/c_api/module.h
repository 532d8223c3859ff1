// What the C API's handle to a module holds.
#pragma once

#include <string>
#include <vector>

#include "tulle/runtime/module.h"

struct TulleModule {
  tulle::runtime::Module module;
  std::vector<std::string> names = module.function_names();
};
