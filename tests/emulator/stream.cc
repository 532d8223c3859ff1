#include "stream.h"

#include <cuda.h>

#include <algorithm>
#include <utility>

#include "support.h"

namespace tulle::emulator {
namespace {

/// A real queue is finite too, and makes the host wait when it is full.
constexpr size_t kQueueLength = 1024;

auto& streams = *new std::vector<std::shared_ptr<Stream>>;
CUresult task_failure = CUDA_SUCCESS;

}  // namespace

bool Mark::is_reached() const { return !stream || stream->started_ >= tasks; }

void Mark::reach() const {
  while (!is_reached()) {
    const std::function<void()> task = std::move(stream->tasks_.front());
    stream->tasks_.pop_front();
    ++stream->started_;
    try {
      task();
    } catch (const Refusal<CUresult>& refusal) {
      report(refusal.reason);
      if (task_failure == CUDA_SUCCESS) task_failure = refusal.status;
    }
  }
}

std::shared_ptr<Stream> Stream::create(Kind kind, int device) {
  const auto is_over = [](const auto& stream) {
    return stream.use_count() == 1 && stream->tasks_.empty();
  };
  streams.erase(std::remove_if(streams.begin(), streams.end(), is_over), streams.end());
  return streams.emplace_back(new Stream(kind, device));
}

Mark Stream::end() {
  if (graph) spoil(*graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it waits for a captured stream");
  return {shared_from_this(), started_ + tasks_.size()};
}

void Stream::finish_all(int device) {
  forbid_any_capture();
  // Newest first: an order that nothing promises, and the least likely to hide a missing wait.
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) {
    if ((*stream)->device_ == device) (*stream)->end().reach();
  }
}

void Stream::enqueue(std::function<void()> task) {
  if (graph) {
    require(!graph->is_invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (this != graph->streams[0]) graph->unjoined.push_back(this);
    return graph->tasks.push_back(std::move(task));
  }
  if (tasks_.size() >= kQueueLength) end().reach();
  for (const auto& other : streams) {
    const bool is_ordered = (kind_ == Kind::kLegacy && other->kind_ == Kind::kBlocking) ||
                            (kind_ == Kind::kBlocking && other->kind_ == Kind::kLegacy);
    if (is_ordered && other->graph)
      spoil(*other->graph, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream joins a capture");
    if (is_ordered && other->device_ == device_ && !other->tasks_.empty()) {
      tasks_.emplace_back([mark = other->end()] { mark.reach(); });
    }
  }
  tasks_.push_back(std::move(task));
}

void throw_task_failure() {
  const CUresult status = std::exchange(task_failure, CUDA_SUCCESS);
  require(status == CUDA_SUCCESS, status);
}

}  // namespace tulle::emulator
