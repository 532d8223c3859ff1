// What the stand-ins have in common.
#pragma once

#include <cstdint>
#include <cstdio>
#include <sstream>
#include <string>

namespace tulle::emulator {

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  ((stream << parts), ...);
  return stream.str();
}

inline const void* pointer(uint64_t address) { return reinterpret_cast<const void*>(address); }

/// A status code cannot say what went wrong, so the reason goes to standard error.
inline void report(const std::string& message) {
  std::fprintf(stderr, "CUDA emulator: %s\n", message.c_str());
}

/// Thrown inside a stand-in, and turned into a status at its entry point.
template <typename Status>
struct Refusal {
  Status status;
  std::string reason;  ///< Empty where a correct program can meet the status too.
};

template <typename Status, typename... Parts>
void require(bool condition, Status status, const Parts&... reason) {
  if (!condition) throw Refusal<Status>{status, text(reason...)};
}

}  // namespace tulle::emulator
