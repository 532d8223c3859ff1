// Runs the system's C compiler as a linker.
#pragma once

#include <string>
#include <vector>

#include "tulle/driver/export.h"

namespace tulle::driver {

/// Makes a shared object for `triple`, or for this machine if that is empty. Throws OSError with
/// what the compiler printed, or with the package to install.
void link_shared(const std::string& output, const std::vector<std::string>& inputs,
                 const std::string& triple, const LinkOptions& options);

}  // namespace tulle::driver
