// Tells one build of a loaded library from every other.
#pragma once

#include <string>

namespace tulle::driver {

/// Of the library or program that holds `address`: the linker's build id, or else its file's name,
/// size and time. Empty if there is neither.
std::string build_id_at(const void* address);

/// The same for every loaded library whose file's name starts with `prefix`.
std::string build_ids_of(const std::string& prefix);

}  // namespace tulle::driver
