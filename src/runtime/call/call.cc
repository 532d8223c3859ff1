#include "runtime/call/call.h"

#include <dmlc/logging.h>

#include <algorithm>

#include "runtime/call/executor.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {

void fail_check(const plan::Function& function, int32_t message, const int64_t* values,
                size_t count) {
  const std::vector<std::string>& pieces = function.messages.at(message).pieces;
  CHECK_LE(pieces.size(), count + 1) << "a message has more holes than values";
  std::string text = function.name + ": ";
  for (size_t i = 0; i < pieces.size(); ++i) {
    text += (i > 0 ? std::to_string(values[i - 1]) : "") + pieces[i];
  }
  throw ValueError(text);
}

void Call::fail_to_allocate(std::optional<int64_t> bytes, const std::string& purpose) const {
  throw MemoryError(function.name, ": cannot allocate ",
                    bytes && *bytes >= 0 ? concat(*bytes, " bytes")
                                         : "memory (the size is negative or overflows 64 bits)",
                    device.is_cpu() ? "" : " on " + device.name(), " for ", purpose);
}

std::optional<Device> gpu_among(const Value* arguments, int count) {
  for (int i = 0; i < count; ++i) {
    if (arguments[i].kind() != Value::Kind::kArray) continue;
    const Device device = device_of(arguments[i].as_tensor());
    if (device.type == kDLCUDA) return device;
  }
  return {};
}

void run(const Program& program, const plan::Function& function, const Value* arguments,
         int count) {
  Arena& arena = Arena::of_this_thread();
  const Arena::Scope scope(arena);
  int64_t* frame = arena.push_array<int64_t>(function.slot_count);
  std::fill_n(frame, function.slot_count, 0);
  frame[plan::kThreadCountSlot] = get_num_threads();
  if (!program.cuda) {
    return run_on_cpu({program, function, Device::cpu(), frame, arena}, arguments, count);
  }
  const Device device = gpu_among(arguments, count).value_or(Device::cuda());
  run_on_gpu({program, function, device, frame, arena}, arguments, count);
}

}  // namespace tulle::runtime
