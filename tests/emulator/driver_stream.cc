// The driver's entry points for streams and events.
#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "driver.h"

namespace tulle::emulator {
namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  int device;
  bool is_timed;
  Mark mark;
  /// Each record gets its own, which the stream fills in when it gets there.
  std::shared_ptr<Clock::time_point> time;
  /// Where it was last recorded, if that was under capture.
  std::weak_ptr<Graph> graph;
  Stream* source;
};

auto& streams = *new Handles<CUstream, Stream>;
auto& events = *new Handles<CUevent, Event>;
/// By device and thread. A legacy stream belongs to no thread.
auto& default_streams = *new std::map<std::pair<int, std::thread::id>, std::shared_ptr<Stream>>;

bool is_default(CUstream handle) {
  return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

/// Refuses an event of a capture, for which only a stream can wait.
const Mark& mark_of(const Event& event) {
  if (const std::shared_ptr<Graph> graph = event.graph.lock(); graph && !graph->streams.empty())
    spoil(*graph, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
  forbid_strict_capture();
  return event.mark;
}

void wait_for(const Event& event, Stream& stream) {
  const std::shared_ptr<Graph> graph = event.graph.lock();
  if (!graph || graph->streams.empty()) {
    if (stream.graph)
      spoil(*stream.graph, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture waits for other work");
    return stream.enqueue([mark = event.mark] { mark.reach(); });
  }
  if (stream.is_legacy() || (stream.graph && stream.graph != graph))
    spoil(*graph, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the stream cannot join this capture");
  if (!std::exchange(stream.graph, graph)) graph->streams.push_back(&stream);
  auto& unjoined = graph->unjoined;
  if (&stream == graph->streams[0])
    unjoined.erase(std::remove(unjoined.begin(), unjoined.end(), event.source), unjoined.end());
}

/// Says that the work is not done yet, but does it, so that polling ends.
void poll(const Mark& mark) {
  const bool was_reached = mark.is_reached();
  mark.reach();
  require(was_reached, CUDA_ERROR_NOT_READY);
  throw_task_failure();
}

CUresult elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  return enter("cuEventElapsedTime", [&] {
    for (const Event* event : {&events[start], &events[end]}) {
      require(event->is_timed && event->time, CUDA_ERROR_INVALID_HANDLE,
              "an event is not timed, or was never recorded");
      require(event->mark.is_reached(), CUDA_ERROR_NOT_READY);
    }
    *milliseconds =
        std::chrono::duration<float, std::milli>(*events[end].time - *events[start].time).count();
  });
}

}  // namespace

Stream& stream_of_any_context(CUstream handle) {
  if (!is_default(handle)) return streams[handle];
  const bool is_legacy = handle != CU_STREAM_PER_THREAD;
  const int device = current_device();
  auto& stream =
      default_streams[{device, is_legacy ? std::thread::id() : std::this_thread::get_id()}];
  if (!stream) {
    stream = Stream::create(is_legacy ? Stream::Kind::kLegacy : Stream::Kind::kBlocking, device);
  }
  return *stream;
}

Stream& find_stream(CUstream handle) {
  Stream& stream = stream_of_any_context(handle);
  require(stream.device() == current_device(), CUDA_ERROR_INVALID_HANDLE,
          "the stream belongs to another context");
  return stream;
}

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return enter(__func__, [&] {
    const bool blocks = (flags & CU_STREAM_NON_BLOCKING) == 0;
    *stream = streams.add(Stream::create(
        blocks ? Stream::Kind::kBlocking : Stream::Kind::kNonBlocking, current_device()));
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return enter(__func__, [&] { streams.remove(stream); });
}

CUresult cuStreamQuery(CUstream stream) {
  return enter(__func__, [&] { poll(stream_of_any_context(stream).end()); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return enter(__func__, [&] {
    // An empty task takes on the implicit waits between the legacy stream and blocking ones.
    Stream& stream = stream_of_any_context(handle);
    if (!stream.graph) forbid_strict_capture();
    stream.enqueue([] {});
    stream.end().reach();
    throw_task_failure();
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return enter(__func__, [&] { wait_for(events[event], stream_of_any_context(stream)); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return enter(__func__, [&] { find_stream(stream).enqueue([=] { function(data); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return enter(__func__, [&] {
    const bool is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *event = events.add(std::make_shared<Event>(Event{current_device(), is_timed}));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return enter(__func__, [&] { events.remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return enter(__func__, [&] {
    Event& event = events[handle];
    Stream& stream = stream_of_any_context(stream_handle);
    require(event.device == stream.device(), CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream belong to different contexts");
    event.graph = stream.graph;
    event.source = &stream;
    if (stream.graph) return;
    event.time = std::make_shared<Clock::time_point>();
    stream.enqueue([time = event.time] { *time = Clock::now(); });
    event.mark = stream.end();
  });
}

CUresult cuEventQuery(CUevent event) {
  return enter(__func__, [&] { poll(mark_of(events[event])); });
}

CUresult cuEventSynchronize(CUevent event) {
  return enter(__func__, [&] {
    mark_of(events[event]).reach();
    throw_task_failure();
  });
}

// The driver exports both versions, and cuda.h renames the first to the second.
#undef cuEventElapsedTime

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(milliseconds, start, end);
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(milliseconds, start, end);
}

}  // extern "C"

}  // namespace tulle::emulator
