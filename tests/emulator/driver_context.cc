// The driver's entry points for errors, devices and contexts.
#include <pthread.h>

#include <mutex>

#include "device.h"
#include "driver.h"
#include "memory.h"

namespace tulle::emulator {
namespace {

enum class State { kFresh, kInitialized, kForked };

State state = State::kFresh;
auto& lock = *new std::recursive_mutex;
auto& retained = *new std::map<CUcontext, CUdevice>;

/// Plain data, which stays usable in the destructors of other thread-local objects.
struct ContextStack {
  static constexpr int kCapacity = 64;
  CUcontext contexts[kCapacity];
  int depth;

  CUcontext top() const { return depth == 0 ? nullptr : contexts[depth - 1]; }

  void push(CUcontext context) {
    require(retained.count(context) == 1, CUDA_ERROR_INVALID_CONTEXT, "an unknown context");
    require(depth < kCapacity, CUDA_ERROR_INVALID_CONTEXT, "contexts are pushed and not popped");
    contexts[depth++] = context;
  }
};
thread_local ContextStack stack;

void check_device(CUdevice device) {
  require(device >= 0 && device < device_count(), CUDA_ERROR_INVALID_DEVICE);
}

struct Status {
  CUresult code;
  const char* name;
  const char* description;
};

#define STATUS(code, description) {code, #code, description}
constexpr Status kStatuses[] = {
    STATUS(CUDA_SUCCESS, "no error"),
    STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    STATUS(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    STATUS(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    STATUS(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    STATUS(CUDA_ERROR_NO_BINARY_FOR_GPU,
           "no kernel image is available for execution on the device"),
    STATUS(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    STATUS(CUDA_ERROR_INVALID_SOURCE, "device kernel image is invalid"),
    STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    STATUS(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    STATUS(CUDA_ERROR_NOT_READY, "device not ready"),
    STATUS(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    STATUS(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    STATUS(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    STATUS(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    STATUS(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is of an unsupported version"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted when the stream is capturing"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a captured stream has unjoined work"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a dependency on work outside the capture"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream depends on a capture"),
    STATUS(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"),
    STATUS(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef STATUS

CUresult describe(CUresult code, const char* Status::* part, const char** result) {
  *result = nullptr;
  for (const Status& status : kStatuses) {
    if (status.code == code) *result = status.*part;
  }
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult run_locked(const char* name, const std::function<void()>& body) {
  const std::lock_guard guard(lock);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal<CUresult>& refusal) {
    if (!refusal.reason.empty()) report(text(name, ": ", refusal.reason));
    return refusal.status;
  } catch (const std::exception& error) {
    report(text(name, ": ", error.what()));
    return CUDA_ERROR_UNKNOWN;
  }
}

}  // namespace

CUresult enter(const char* name, const std::function<void()>& body) {
  return state == State::kInitialized ? run_locked(name, body) : CUDA_ERROR_NOT_INITIALIZED;
}

int current_device() {
  require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  return retained.at(stack.top());
}

extern "C" {

CUresult cuGetErrorName(CUresult code, const char** name) {
  return describe(code, &Status::name, name);
}

CUresult cuGetErrorString(CUresult code, const char** description) {
  return describe(code, &Status::description, description);
}

CUresult cuInit(unsigned flags) {
  if (state == State::kForked) return CUDA_ERROR_NOT_INITIALIZED;
  return run_locked(__func__, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    require(!visible || (*visible != '\0' && *visible != '-'), CUDA_ERROR_NO_DEVICE);
    if (state == State::kFresh) pthread_atfork(nullptr, nullptr, [] { state = State::kForked; });
    state = State::kInitialized;
  });
}

/// Real NVRTC asks for the driver's private functions, for a cache that it can do without.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int* version) {
  return run_locked(__func__, [&] { *version = driver_version(); });
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, [&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter(__func__, [&] {
    check_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    std::snprintf(name, length, "Tulle's CUDA emulator");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    const std::optional<int> known = device_attribute(attribute);
    require(known.has_value(), CUDA_ERROR_NOT_SUPPORTED, "attribute ", attribute,
            " is not emulated");
    *value = *known;
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    *bytes = total_memory();
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    *context = reinterpret_cast<CUcontext>(static_cast<uintptr_t>(device) + 1);
    retained[*context] = device;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return enter(__func__, [&] { *context = stack.top(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter(__func__, [&] {
    if (stack.depth > 0) --stack.depth;
    if (context) stack.push(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter(__func__, [&] { stack.push(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return enter(__func__, [&] {
    current_device();
    if (context) *context = stack.top();
    --stack.depth;
  });
}

CUresult cuCtxSynchronize() {
  return enter(__func__, [&] {
    Stream::finish_all(current_device());
    throw_task_failure();
  });
}

}  // extern "C"

}  // namespace tulle::emulator
