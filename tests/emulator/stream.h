// Streams that run their work as late as they may. A program that forgets to wait therefore always
// sees stale data, where on a GPU it would only sometimes.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "graph.h"

namespace tulle::emulator {

/// The point in a stream after a number of its tasks.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t tasks = 0;

  bool is_reached() const;
  /// Runs the tasks before the mark, and whatever they wait for.
  void reach() const;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// Work on the legacy stream and on a blocking one runs in the order it was queued.
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  /// The stream lives on until its work is done.
  static std::shared_ptr<Stream> create(Kind kind, int device);
  static void finish_all(int device);

  int device() const { return device_; }
  bool is_legacy() const { return kind_ == Kind::kLegacy; }
  /// Under capture it only adds the task to the graph.
  void enqueue(std::function<void()> task);
  /// Refuses under capture, where there is no end to wait for.
  Mark end();

  /// Null unless it is being captured.
  std::shared_ptr<Graph> graph;

 private:
  friend Mark;
  Stream(Kind kind, int device) : kind_(kind), device_(device) {}

  Kind kind_;
  int device_;
  std::deque<std::function<void()>> tasks_;
  uint64_t started_ = 0;
};

/// Throws the first refusal of any task since the last call. A GPU would go on failing; here the
/// device recovers, so that one faulty kernel fails one test.
void throw_task_failure();

}  // namespace tulle::emulator
