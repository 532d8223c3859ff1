#include "runtime/cuda/driver.h"

#if TULLE_USE_CUDA

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "runtime/cuda/library.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::runtime::cuda {
namespace {

enum class Life : uint8_t { kUnborn, kAlive, kForked, kExiting };
std::atomic<Life> life{Life::kUnborn};

// Not registered by the driver's start, which would be too late for a fork that waits for it.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  if (life == Life::kAlive) life = Life::kForked;
});

std::string describe(const Driver& api, CUresult status) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api.cuGetErrorName(status, &name) != CUDA_SUCCESS || name == nullptr ||
      api.cuGetErrorString(status, &text) != CUDA_SUCCESS || text == nullptr) {
    return concat("CUDA error ", static_cast<int>(status));
  }
  return concat(name, " (", text, ")");
}

std::string explain_failed_start(const Driver& api, CUresult status, const std::string& path) {
  switch (status) {
    case CUDA_ERROR_NO_DEVICE:
      return "the NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.";
    case CUDA_ERROR_STUB_LIBRARY:
      return path + " is the toolkit's stub, not a driver. Take it off LD_LIBRARY_PATH.";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "the NVIDIA driver does not start, as happens after a fork of a process that has "
             "used CUDA. Start workers with the 'spawn' method.";
    default:
      return concat("the NVIDIA driver does not start: ", describe(api, status),
                    ". Check nvidia-smi.");
  }
}

struct Loaded {
  Loaded() {
    const Library& library = Library::get(Library::Kind::kDriver);
    try {
#define TULLE_BIND(symbol) library.bind(api.symbol, #symbol);
      TULLE_CUDA_DRIVER_SYMBOLS(TULLE_BIND)
#undef TULLE_BIND
      library.bind(api.get_capture_info, "cuStreamGetCaptureInfo_v2");
    } catch (const OSError& error) {
      problem = error.what();
      return;
    }
    if (const CUresult status = api.cuInit(0); status != CUDA_SUCCESS) {
      problem = explain_failed_start(api, status, library.path());
      return;
    }
    life = Life::kAlive;
    // Registered after the driver's own handlers, so it runs before them.
    std::atexit([] { life = Life::kExiting; });
  }

  Driver api;
  std::string problem;
  const std::string forked =
      "CUDA cannot be used after a fork of a process that has used it. Start workers with the "
      "'spawn' method.";
  const std::string exiting = "CUDA cannot be used while the process exits.";
};

const Loaded& loaded() {
  return made_once([] { return Loaded(); });
}

}  // namespace

const std::string& driver_problem() {
  const Loaded& state = loaded();
  switch (life.load(std::memory_order_relaxed)) {
    case Life::kForked: return state.forked;
    case Life::kExiting: return state.exiting;
    default: return state.problem;
  }
}

const Driver& driver() {
  if (!driver_is_alive() && !driver_problem().empty()) throw OSError(driver_problem());
  return loaded().api;
}

bool driver_is_alive() noexcept { return life.load(std::memory_order_relaxed) == Life::kAlive; }

std::string describe(CUresult status) { return describe(loaded().api, status); }

void throw_status(CUresult status, const char* action) {
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw MemoryError("cannot ", action, ": the GPU is out of memory");
  }
  throw Error("cannot ", action, ": ", describe(status));
}

}  // namespace tulle::runtime::cuda

#endif
