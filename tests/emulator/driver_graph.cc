// The driver's entry points that capture and launch graphs.
#include <algorithm>
#include <utility>

#include "driver.h"
#include "graph.h"

namespace tulle::emulator {
namespace {

auto& graphs = *new Handles<CUgraph, std::shared_ptr<Graph>>;
auto& instances = *new Handles<CUgraphExec, std::shared_ptr<Graph>>;
auto& user_objects = *new Handles<CUuserObject, std::shared_ptr<void>>;
auto& under_way = *new std::vector<Graph*>;
uint64_t last_id = 0;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <typename Object>
auto boxed(std::shared_ptr<Object> object) {
  return std::make_shared<std::shared_ptr<Object>>(std::move(object));
}

}  // namespace

void spoil(Graph& graph, CUresult status, const char* reason) {
  graph.is_invalid = true;
  throw Refusal<CUresult>{status, reason};
}

void forbid_any_capture() {
  if (under_way.empty()) return;
  spoil(*under_way[0], CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it waits for a captured stream");
}

void forbid_strict_capture() {
  for (Graph* graph : under_way) {
    const bool is_own = graph->thread == std::this_thread::get_id();
    const bool is_global = graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        (is_global || (is_own && graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED))) {
      spoil(*graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is unsafe during a capture");
    }
  }
}

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return enter(__func__, [&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return enter(__func__, [&] {
    Stream& stream = find_stream(handle);
    require(!stream.is_legacy() && !stream.graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the stream is the legacy one, or is being captured");
    stream.graph = std::make_shared<Graph>(
        Graph{++last_id, nullptr, mode, std::this_thread::get_id(), {&stream}});
    stream.graph->handle = graphs.add(boxed(stream.graph));
    under_way.push_back(stream.graph.get());
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* result) {
  return enter(__func__, [&] {
    *result = nullptr;
    Stream& stream = find_stream(handle);
    const std::shared_ptr<Graph> graph = stream.graph;
    require(graph && graph->streams[0] == &stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
            "the stream did not begin a capture");
    for (Stream* each : std::exchange(graph->streams, {})) each->graph = nullptr;
    under_way.erase(std::find(under_way.begin(), under_way.end(), graph.get()));
    if (graph->is_invalid || !graph->unjoined.empty()) graphs.remove(graph->handle);
    require(!graph->is_invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(graph->unjoined.empty(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "a stream has work that the first does not wait for");
    *result = graph->handle;
  });
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* result, const CUgraphNode**, size_t*) {
  return enter(__func__, [&] {
    const std::shared_ptr<Graph>& graph = stream_of_any_context(handle).graph;
    *status = !graph              ? CU_STREAM_CAPTURE_STATUS_NONE
              : graph->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (graph && id) *id = graph->id;
    if (graph && result) *result = graph->handle;
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  return enter(__func__, [&] {
    require(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, CUDA_ERROR_NOT_SUPPORTED,
            "only one reference, without a wait for the destructor, is emulated");
    *object = user_objects.add(boxed(std::shared_ptr<void>(data, destroy)));
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned flags) {
  return enter(__func__, [&] {
    graphs[graph]->user_objects.push_back(user_objects[object]);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) user_objects.remove(object);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  return enter(__func__, [&] { *instance = instances.add(boxed(graphs[graph])); });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return enter(__func__, [&] {
    find_stream(stream).enqueue([graph = instances[instance]] {
      for (const auto& task : graph->tasks) task();
    });
  });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return enter(__func__, [&] { instances.remove(instance); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter(__func__, [&] { graphs.remove(graph); });
}

}  // extern "C"

}  // namespace tulle::emulator
