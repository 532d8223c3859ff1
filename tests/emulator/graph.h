// Stream capture: a graph is the tasks of its streams in the order in which they were queued.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace tulle::emulator {

class Stream;

struct Graph {
  uint64_t id;
  CUgraph handle;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  /// The first began the capture. Empty once that has ended.
  std::vector<Stream*> streams;
  /// Those with work that the first has not waited for.
  std::vector<Stream*> unjoined;
  bool is_invalid = false;
  std::vector<std::function<void()>> tasks;
  /// Each calls the destructor of a user object.
  std::vector<std::shared_ptr<void>> user_objects;
};

/// Invalidates the capture and refuses the call.
[[noreturn]] void spoil(Graph& graph, CUresult status, const char* reason);

/// For a call that waits for all streams, which no capture allows.
void forbid_any_capture();
/// For a call such as an allocation, which a capture allows only in the relaxed mode.
void forbid_strict_capture();

}  // namespace tulle::emulator
