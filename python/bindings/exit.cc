// The end of a Python process.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <thread>

#include "bindings.h"
#include "tulle/base/process.h"

namespace tulle::python {
namespace {

struct Deadline {
  std::chrono::duration<double> delay;
  int status;
  std::string message;
};

const Deadline* deadline = nullptr;

void start_countdown() {
  std::thread([] {
    std::this_thread::sleep_for(deadline->delay);
    std::fputs(deadline->message.c_str(), stderr);
    _exit(deadline->status);
  }).detach();
}

/// Ends the process if it lives for `seconds` after Python has cleaned up. Native exit handlers run
/// last first, so that covers those of the modules that are imported by now.
void limit_exit(double seconds, int status, const std::string& message) {
  deadline = new Deadline{std::chrono::duration<double>(seconds), status, message};
  if (Py_AtExit(start_countdown) != 0) start_countdown();
}

const Registration registration(Layer::kBase, [](py::module_& core) {
  // Daemon threads go on until they need the GIL.
  Py_AtExit(prepare_exit);
  core.def("limit_exit", limit_exit);
});

}  // namespace
}  // namespace tulle::python
